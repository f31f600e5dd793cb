//! The type in which operands meet. It is NumPy's, with float32 where NumPy chooses float64 for an
//! integer, and int32 for its int16.

use std::ops::RangeInclusive;

use remx_sdk::prelude::*;

use crate::Literal;

/// The type in which two others meet.
pub fn promoted(a: DType, b: DType) -> DType {
    use DType as T;
    const ORDER: [DType; 9] =
        [T::BOOL, T::I8, T::U8, T::I32, T::I64, T::BF16, T::F16, T::F32, T::F64];
    let rank = |dtype: &DType| ORDER.iter().position(|other| other == dtype);
    match if rank(&a) <= rank(&b) { (a, b) } else { (b, a) } {
        (T::I8, T::U8) => T::I32,
        (T::I32 | T::I64 | T::BF16, T::F16) | (T::I32 | T::I64, T::BF16) => T::F32,
        (_, higher) => higher,
    }
}

/// The numbers that an integer or boolean type holds.
pub fn integer_range(dtype: DType) -> RangeInclusive<i64> {
    match dtype {
        DType::BOOL => 0..=1,
        DType::I8 => i8::MIN.into()..=i8::MAX.into(),
        DType::U8 => 0..=u8::MAX.into(),
        DType::I32 => i32::MIN.into()..=i32::MAX.into(),
        _ => i64::MIN..=i64::MAX,
    }
}

/// The type in which an array meets a number: its own, unless that is an integer type which does not
/// hold the number. Booleans meet an integer in int64.
pub fn with_number(dtype: DType, number: Literal) -> DType {
    let Some(whole) = number.whole().filter(|_| !dtype.is_float()) else {
        return if dtype.is_float() { dtype } else { DType::F64 };
    };
    let holds = |&dtype: &DType| integer_range(dtype).contains(&whole);
    [dtype, DType::I32]
        .into_iter()
        .find(holds)
        .filter(|_| dtype != DType::BOOL)
        .unwrap_or(DType::I64)
}

/// The type in which all inputs meet. One that has no type yet gets that of another.
pub fn of_inputs(types: &mut Types) -> Option<DType> {
    let inputs = (0..types.input_count()).map(In);
    let joint = inputs.clone().filter_map(|port| types.get(port)).reduce(promoted)?;
    inputs.for_each(|port| types.default_to(port, joint));
    Some(joint)
}

/// States the type of the result. As in NumPy, an array that is given for it may have another of the
/// same or a higher kind, so that a float64 can be added to a float32 in place.
pub fn set_result(types: &mut Types, dtype: DType) -> Result<()> {
    let kind = |dtype: DType| (dtype.is_float(), dtype != DType::BOOL);
    match types.get(Out(0)) {
        Some(given) if kind(given) >= kind(dtype) => Ok(()),
        _ => types.set(Out(0), dtype),
    }
}

/// The result has the type in which the inputs meet.
pub fn joint(types: &mut Types) -> Result<()> {
    match of_inputs(types) {
        Some(joint) => set_result(types, joint),
        None => types.all_same(),
    }
}
