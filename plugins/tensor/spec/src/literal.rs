//! A number among an operator's parameters.

use remx_sdk::params::{ParamValue, ToAttr};
use remx_sdk::prelude::*;

/// Listed as a `double`, but an integer stays exact beyond 2^53.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(i64),
    Float(f64),
}

impl Literal {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    /// Its value, if an int64 holds that. The frontends write most integers as `2.0`.
    pub fn whole(self) -> Option<i64> {
        const LIMIT: f64 = -(i64::MIN as f64);
        match self {
            Self::Integer(number) => Some(number),
            Self::Float(x) => (x.fract() == 0.0 && x.abs() <= LIMIT).then_some(x as i64),
        }
    }

    /// As it is stored in an array of this type: an integer drops the fraction.
    pub fn stored_as(self, dtype: DType) -> Self {
        match self {
            Self::Float(x) if !dtype.is_float() && dtype != DType::BOOL => Self::Float(x.trunc()),
            _ => self,
        }
    }

    /// A tensor in which each element is this number.
    pub fn filled(self, shape: &[usize], dtype: DType) -> Value {
        op("_full").attr("value", self).attr("dtype", dtype).output(shape, dtype).call([])
    }
}

impl From<Literal> for Expr {
    /// A formula's constants are float64, so a longer integer is the sum of two.
    fn from(literal: Literal) -> Self {
        match literal {
            Literal::Integer(number) if number.unsigned_abs() > 1 << f64::MANTISSA_DIGITS => {
                let low = number as u32;
                Self::from((number - i64::from(low)) as f64) + f64::from(low)
            }
            _ => literal.as_f64().into(),
        }
    }
}

impl ToAttr for Literal {
    fn to_attr(&self) -> String {
        match self {
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
        }
    }
}

impl ParamValue for Literal {
    fn parse(text: &str) -> Option<Self> {
        match (i64::parse(text), f64::parse(text)) {
            (Some(0), Some(zero)) if zero.is_sign_negative() => Some(Self::Float(zero)),
            (Some(number), _) => Some(Self::Integer(number)),
            (None, Some(number)) => Some(Self::Float(number)),
            (None, None) => ["False", "True"]
                .into_iter()
                .zip(0..)
                .find_map(|(name, number)| (text == name).then_some(Self::Integer(number))),
        }
    }

    fn type_name() -> String {
        f64::type_name()
    }

    fn numbers(&self) -> Vec<f64> {
        vec![self.as_f64()]
    }

    fn show_default(&self) -> String {
        self.as_f64().show_default()
    }
}
