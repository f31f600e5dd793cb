//! How a layer on 8-bit integers turns its sums into its result.

use remx_sdk::prelude::*;

/// The largest number of an integer type.
pub fn largest(dtype: DType) -> f64 {
    match dtype {
        DType::I8 => 127.0,
        DType::U8 => 255.0,
        _ => i32::MAX.into(),
    }
}

pub fn least(dtype: DType) -> f64 {
    if dtype == DType::U8 { 0.0 } else { -largest(dtype) - 1.0 }
}

/// The nearest number of an integer type, the even one at a tie. A float is left as it is.
pub fn saturate(value: Expr, dtype: DType) -> Expr {
    let nearest = || value.round_even().clamp(least(dtype), largest(dtype));
    if dtype.is_float() { value } else { nearest() }.detach()
}

/// `(sums + bias) * factor`, plus `addend * by` if those two follow, between `low` and `high`. A
/// backend knows this formula, and may compute it along with the sums.
pub fn requantize(operands: &[Expr], dtype: DType) -> Expr {
    let [sums, bias, factor, low, high] = std::array::from_fn(|i| operands[i]);
    let mut total = (sums + bias) * factor;
    if let [addend, by] = operands[5..] {
        total += addend * by;
    }
    saturate(total.max(low).min(high), dtype)
}
