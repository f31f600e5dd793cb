//! What each primitive means. Backends are tested against this.

use half::{bf16, f16};
use remx_abi::Primitive as P;

use super::special::{digamma, erfinv};
use crate::Number;

/// A type that formulas are computed in.
pub trait Scalar: Number {
    /// Applies a primitive other than an input or a constant. Operands past its arity are ignored.
    fn apply(primitive: P, a: Self, b: Self, c: Self) -> Self;
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            #[inline]
            fn apply(primitive: P, a: Self, b: Self, c: Self) -> Self {
                let truth = |holds: bool| Self::from(u8::from(holds));
                let in_f64 = |function: fn(f64) -> f64| function(f64::from(a)) as Self;
                match primitive {
                    P::ADD => a + b,
                    P::SUB => a - b,
                    P::MUL => a * b,
                    P::DIV => a / b,
                    P::MOD if b == 0.0 => 0.0,
                    P::MOD => {
                        let rest = a % b;
                        if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest }
                    }
                    P::POW => a.powf(b),
                    P::MAX => if a > b || a.is_nan() { a } else { b },
                    P::MIN => if a < b || a.is_nan() { a } else { b },
                    P::EQ => truth(a == b),
                    P::NE => truth(a != b),
                    P::LT => truth(a < b),
                    P::LE => truth(a <= b),
                    P::ATAN2 => a.atan2(b),
                    P::HYPOT => a.hypot(b),
                    P::SELECT => if a != 0.0 { b } else { c },
                    P::NEG => -a,
                    P::ABS => a.abs(),
                    P::FLOOR => a.floor(),
                    P::CEIL => a.ceil(),
                    P::TRUNC => a.trunc(),
                    P::ROUND => a.round(),
                    P::ROUND_EVEN => a.round_ties_even(),
                    P::SQRT => a.sqrt(),
                    P::CBRT => a.cbrt(),
                    P::EXP => a.exp(),
                    P::EXPM1 => a.exp_m1(),
                    P::LN => a.ln(),
                    P::LN1P => a.ln_1p(),
                    P::LOG2 => a.log2(),
                    P::LOG10 => a.log10(),
                    P::SIN => a.sin(),
                    P::COS => a.cos(),
                    P::TAN => a.tan(),
                    P::ASIN => a.asin(),
                    P::ACOS => a.acos(),
                    P::ATAN => a.atan(),
                    P::SINH => a.sinh(),
                    P::COSH => a.cosh(),
                    P::TANH => a.tanh(),
                    P::ASINH => in_f64(libm::asinh),
                    P::ACOSH => in_f64(|x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
                    P::ATANH => in_f64(libm::atanh),
                    P::SIGMOID => 1.0 / (1.0 + (-a).exp()),
                    P::ERF => in_f64(libm::erf),
                    P::ERFINV => in_f64(erfinv),
                    P::GAMMA => in_f64(libm::tgamma),
                    P::LN_GAMMA => in_f64(libm::lgamma),
                    P::DIGAMMA => in_f64(digamma),
                    P::ROUND_TO_F16 => in_f64(|x| f16::from_f64(x).into()),
                    P::ROUND_TO_BF16 => in_f64(|x| bf16::from_f64(x).into()),
                    _ => panic!("{} is not computed from operands", primitive.name()),
                }
            }
        }
    )*};
}
floats!(f32, f64);

impl Scalar for i64 {
    #[inline]
    fn apply(primitive: P, a: Self, b: Self, c: Self) -> Self {
        match primitive {
            P::ADD => a.wrapping_add(b),
            P::SUB => a.wrapping_sub(b),
            P::MUL => a.wrapping_mul(b),
            P::DIV | P::MOD if b == 0 => 0,
            P::DIV => a.wrapping_div(b),
            P::MOD => {
                let rest = a.wrapping_rem(b);
                if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest }
            }
            P::POW => match u32::try_from(b) {
                Ok(exponent) => a.wrapping_pow(exponent),
                Err(_) => (a as f64).powf(b as f64) as Self,
            },
            P::MAX => a.max(b),
            P::MIN => a.min(b),
            P::EQ => (a == b).into(),
            P::NE => (a != b).into(),
            P::LT => (a < b).into(),
            P::LE => (a <= b).into(),
            P::SELECT if a != 0 => b,
            P::SELECT => c,
            P::NEG => a.wrapping_neg(),
            P::ABS => a.wrapping_abs(),
            P::FLOOR | P::CEIL | P::TRUNC | P::ROUND | P::ROUND_EVEN => a,
            _ => f64::apply(primitive, a as f64, b as f64, c as f64) as Self,
        }
    }
}
