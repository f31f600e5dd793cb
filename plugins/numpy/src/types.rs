//! The types of results. They are MXNet's, which widens less than NumPy.

use remx_sdk::prelude::*;

/// The type in which two others meet. A float wins over any integer.
pub fn promoted(a: DType, b: DType) -> DType {
    use DType as T;
    const ORDER: [DType; 9] =
        [T::BOOL, T::I8, T::U8, T::I32, T::I64, T::BF16, T::F16, T::F32, T::F64];
    match (a, b) {
        (T::I8, T::U8) | (T::U8, T::I8) => T::I32,
        (T::F16, T::BF16) | (T::BF16, T::F16) => T::F32,
        _ => ORDER.into_iter().rfind(|&dtype| dtype == a || dtype == b).unwrap_or(a),
    }
}

/// A float type stays, and any other becomes float32.
pub fn as_float(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// The type for the steps on the way to a result, whose rounding must not show in it.
pub fn working_float(dtype: DType) -> DType {
    if matches!(dtype, DType::F64 | DType::I32 | DType::I64) { DType::F64 } else { DType::F32 }
}

/// The type in which an array meets a number. The frontend writes 2 as `2.0`, so only a number that
/// no integer can hold makes the result a float.
pub fn with_number(dtype: DType, number: f64) -> DType {
    let is_whole = number.fract() == 0.0 && number.abs() <= i64::MAX as f64;
    if dtype.is_float() || is_whole { dtype } else { DType::F64 }
}

/// States that the output's type follows from that of input 0.
pub fn from_input(types: &mut Types, result: &dyn Fn(DType) -> DType) -> Result<()> {
    let back = || types.get(Out(0)).filter(|&dtype| dtype.is_float() && result(dtype) == dtype);
    let Some(dtype) = types.get(In(0)).or_else(back) else { return Ok(()) };
    types.set(In(0), dtype)?;
    types.set(Out(0), result(dtype))
}

/// The type in which all inputs meet. One that has no type yet gets that of another.
pub fn of_inputs(types: &mut Types) -> Option<DType> {
    let inputs = (0..types.input_count()).map(In);
    let joint = inputs.clone().filter_map(|port| types.get(port)).reduce(promoted)?;
    inputs.for_each(|port| types.default_to(port, joint));
    Some(joint)
}

pub fn boolean(types: &mut Types) -> Result<()> {
    types.set(Out(0), DType::BOOL)
}

pub fn int64(types: &mut Types) -> Result<()> {
    types.set(Out(0), DType::I64)
}

/// Booleans are counted in int64.
pub fn of_sum(dtype: DType) -> DType {
    if dtype == DType::BOOL { DType::I64 } else { dtype }
}
