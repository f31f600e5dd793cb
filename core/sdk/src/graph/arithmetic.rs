//! The arithmetic and the functions of [`Expr`], on a [`Value`].

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::{Value, map, op};
use crate::Expr;

/// What can stand beside a [`Value`]: another one, or a number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `Value` nor a number",
    note = "an `Expr` is one element of a `Value`: write `map([value], |[x]| ...)` to use one"
)]
pub trait Operand: Copy {
    #[doc(hidden)]
    fn combine(self, left: Value, formula: impl FnOnce(Expr, Expr) -> Expr) -> Value;
}

impl Operand for Value {
    #[track_caller]
    fn combine(self, left: Value, formula: impl FnOnce(Expr, Expr) -> Expr) -> Value {
        map([left, self], |[a, b]| formula(a, b))
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            #[track_caller]
            fn combine(self, left: Value, formula: impl FnOnce(Expr, Expr) -> Expr) -> Value {
                map([left], |[a]| formula(a, self.into()))
            }
        }
    )*};
}
numbers!(f32, f64, i32, i64, usize);

macro_rules! like_expr {
    ($($name:ident $arguments:tt),*) => {$(like_expr!(@ $name $arguments);)*};
    (@ $name:ident (other)) => {
        #[doc = concat!("See [`Expr::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name(self, other: impl Operand) -> Self {
            other.combine(self, Expr::$name)
        }
    };
    (@ $name:ident ($($axis:ident)?)) => {
        #[doc = concat!("See [`Expr::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name(self $(, $axis: i32)?) -> Self {
            map([self], |[x]| x.$name($($axis)?))
        }
    };
}

impl Value {
    like_expr! {
        abs(), floor(), ceil(), trunc(), round(), round_even(), sqrt(), cbrt(), exp(), exp_m1(), ln(),
        ln_1p(), log2(), log10(), sin(), cos(), tan(), asin(), acos(), atan(), sinh(), cosh(), tanh(),
        asinh(), acosh(), atanh(), sigmoid(), erf(), erfinv(), gamma(), ln_gamma(), digamma(), square(),
        recip(), sign(), rsqrt(), relu(), softplus(), log_sigmoid(), silu(), gelu(),
        modulo(other), pow(other), max(other), min(other), lt(other), le(other), gt(other), ge(other),
        atan2(other), hypot(other), log_add_exp(other),
        max_along(axis), min_along(axis), log_sum_exp(axis), softmax(axis), log_softmax(axis)
    }

    /// Limits it to a range. NaN stays NaN.
    #[track_caller]
    pub fn clamp(self, low: impl Operand, high: impl Operand) -> Self {
        self.max(low).min(high)
    }

    /// The sum along an axis, which is kept with length 1.
    #[track_caller]
    pub fn sum(self, axis: i32) -> Self {
        op("sum").attr("axis", axis).attr("keepdims", true).call([self])
    }

    /// As [`Value::sum`].
    #[track_caller]
    pub fn mean(self, axis: i32) -> Self {
        op("mean").attr("axis", axis).attr("keepdims", true).call([self])
    }
}

macro_rules! arithmetic {
    ($($trait:ident::$method:ident, $assign:ident::$assign_method:ident;)*) => {$(
        impl<R: Operand> $trait<R> for Value {
            type Output = Value;
            #[track_caller]
            fn $method(self, other: R) -> Value {
                other.combine(self, Expr::$method)
            }
        }

        impl<R: Operand> $assign<R> for Value {
            #[track_caller]
            fn $assign_method(&mut self, other: R) {
                *self = (*self).$method(other);
            }
        }

        arithmetic!($trait::$method for f64, i32);
    )*};
    ($trait:ident::$method:ident for $($number:ty),*) => {$(
        impl $trait<Value> for $number {
            type Output = Value;
            #[track_caller]
            fn $method(self, other: Value) -> Value {
                map([other], |[b]| self.$method(b))
            }
        }
    )*};
}
arithmetic! {
    Add::add, AddAssign::add_assign;
    Sub::sub, SubAssign::sub_assign;
    Mul::mul, MulAssign::mul_assign;
    Div::div, DivAssign::div_assign;
}

impl Neg for Value {
    type Output = Value;
    #[track_caller]
    fn neg(self) -> Value {
        map([self], |[a]| -a)
    }
}
