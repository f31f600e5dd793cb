//! The types of results. They are NumPy's, with float32 where it makes float64 of integers.

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;
pub use remx_tensor_spec::promotion::*;

/// A float type stays, and any other becomes float32.
pub fn as_float(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// The type for the steps on the way to a result, whose rounding must not show in it.
pub fn working_float(dtype: DType) -> DType {
    if matches!(dtype, DType::F64 | DType::I32 | DType::I64) { DType::F64 } else { DType::F32 }
}

/// As [`with_number`], but booleans stay if the number is 0 or 1. The frontend writes `True` so.
pub fn holding(dtype: DType, number: Literal) -> DType {
    let is_boolean = dtype == DType::BOOL && matches!(number.whole(), Some(0 | 1));
    if is_boolean { dtype } else { with_number(dtype, number) }
}

/// States that the output's type follows from that of input 0.
pub fn from_input(types: &mut Types, result: &dyn Fn(DType) -> DType) -> Result<()> {
    let back = || types.get(Out(0)).filter(|&dtype| dtype.is_float() && result(dtype) == dtype);
    let Some(dtype) = types.get(In(0)).or_else(back) else { return Ok(()) };
    types.set(In(0), dtype)?;
    types.set(Out(0), result(dtype))
}

/// As [`from_input`], for a body that gives whichever type the output has. See [`set_result`].
pub fn at_least_from_input(types: &mut Types, result: &dyn Fn(DType) -> DType) -> Result<()> {
    match types.get(In(0)) {
        Some(dtype) => set_result(types, result(dtype)),
        None => from_input(types, result),
    }
}

pub fn boolean(types: &mut Types) -> Result<()> {
    types.set(Out(0), DType::BOOL)
}

pub fn int64(types: &mut Types) -> Result<()> {
    types.set(Out(0), DType::I64)
}

/// Integers and booleans are summed in int64.
pub fn of_sum(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::I64 }
}
