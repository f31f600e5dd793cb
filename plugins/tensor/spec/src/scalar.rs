//! Single numbers: as an operand, and as a key.

use remx_sdk::half::{bf16, f16};
use remx_sdk::prelude::*;

use crate::Literal;

#[derive(Params)]
pub struct Scalar {
    /// The other operand.
    #[param(default = 1)]
    pub scalar: Literal,
    /// Whether arithmetic on integers stays in integers. If not, it gives float64.
    #[param(default = true)]
    pub is_int: bool,
}

impl Scalar {
    /// An element of `dtype` that was made from this number must compare as equal to it.
    pub fn compared_with(&self, dtype: DType) -> Literal {
        match dtype {
            DType::F16 => Literal::Float(f16::from_f64(self.scalar.as_f64()).into()),
            DType::BF16 => Literal::Float(bf16::from_f64(self.scalar.as_f64()).into()),
            _ => self.scalar,
        }
    }
}

/// A number that sorts as the element does. NaN is the highest.
pub fn sort_key<T: Number>(x: T) -> i64 {
    if !T::DTYPE.is_float() {
        return x.as_i64();
    }
    // Adding 0 makes the two zeros one.
    let x = x.as_f64() + 0.0;
    let magnitude = x.abs().to_bits() as i64;
    if x.is_nan() {
        i64::MAX
    } else if x < 0.0 {
        -magnitude
    } else {
        magnitude
    }
}
