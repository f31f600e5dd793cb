//! Conversions between stored types and the wide compute types, compiled for each instruction set.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use remx_sdk::simd::{Level, vectorized};
use remx_sdk::{DType, Number};

fn convert<A: Copy, B>(level: Level, from: &[A], to: &mut [B], function: impl Fn(A) -> B) {
    vectorized!(level, _s => for (to, &from) in to.iter_mut().zip(from) {
        *to = function(from);
    })
}

/// # Safety
/// As [`Element::load`](remx_sdk::Element::load).
pub unsafe fn widen<T: Number>(level: Level, dtype: DType, source: *const u8, out: &mut [T]) {
    macro_rules! from {
        ($stored:ty, $function:expr) => {
            convert(level, from_raw_parts(source.cast::<$stored>(), out.len()), out, $function)
        };
    }
    // SAFETY: the caller's promise, and each arm reads the type of its `dtype`.
    unsafe {
        match dtype {
            DType::F32 if T::DTYPE == DType::F64 => from!(f32, |x| T::of(x.into())),
            DType::I64 if T::DTYPE == DType::F64 => from!(i64, T::of_i64),
            DType::I32 => from!(i32, |x| T::of_i64(x.into())),
            DType::I8 => from!(i8, |x| T::of_i64(x.into())),
            DType::U8 => from!(u8, |x| T::of_i64(x.into())),
            DType::BOOL => from!(u8, |x| T::of_i64((x != 0).into())),
            _ => T::load(dtype, source, out),
        }
    }
}

/// # Safety
/// As [`Element::store`](remx_sdk::Element::store).
pub unsafe fn narrow<T: Number>(level: Level, values: &[T], dtype: DType, target: *mut u8) {
    macro_rules! to {
        ($stored:ty, $function:expr) => {
            convert(
                level,
                values,
                from_raw_parts_mut(target.cast::<$stored>(), values.len()),
                $function,
            )
        };
    }
    // A cast that saturates is not vectorised.
    let fits = |x: &T| T::DTYPE == DType::I64 || x.as_f64().abs() <= i32::MAX.into();
    let all_fit = || vectorized!(level, _s => values.iter().fold(true, |all, x| all & fits(x)));
    // SAFETY: the caller's promise, each arm writes the type of its `dtype`, and `whole` gets only
    // values that fit.
    unsafe {
        let whole = |x: T| match T::DTYPE {
            DType::I64 => x.as_i64() as i32,
            _ => x.as_f64().to_int_unchecked::<i32>(),
        };
        match dtype {
            DType::F32 if T::DTYPE == DType::F64 => to!(f32, |x| x.as_f64() as f32),
            DType::I64 if T::DTYPE == DType::F64 && all_fit() => to!(i64, |x| whole(x).into()),
            DType::I32 if all_fit() => to!(i32, whole),
            DType::I8 | DType::U8 if all_fit() => to!(u8, |x| whole(x) as u8),
            DType::BOOL => to!(u8, |x| u8::from(x != T::zero())),
            _ => T::store(values, dtype, target),
        }
    }
}
