//! Functions of one element that only NumPy has.

use remx_sdk::ErrorKind;
use remx_sdk::half::{bf16, f16};
use remx_sdk::prelude::*;

use crate::types;

/// MXNet raises a `TypeError` for an `out` that is not boolean.
fn boolean(types: &mut Types) -> Result<()> {
    types::boolean(types).map_err(|error| error.with_kind(ErrorKind::TYPE))
}

/// A copy.
#[operator(name = "_np_copy")]
fn copy(a: Expr) -> Expr {
    a
}

/// True where the element is 0.
#[operator(name = "_npi_logical_not", types = boolean)]
fn logical_not(x: Expr) -> Expr {
    x.eq(0)
}

/// True where the element is NaN.
#[operator(name = "_npi_isnan", types = boolean)]
fn is_nan(x: Expr) -> Expr {
    x.ne(x)
}

/// True where the element is infinite.
#[operator(name = "_npi_isinf", types = boolean)]
fn is_infinite(x: Expr) -> Expr {
    x.abs().eq(f64::INFINITY)
}

/// True where the element is positive infinity.
#[operator(name = "_npi_isposinf", types = boolean)]
fn is_highest(x: Expr) -> Expr {
    x.eq(f64::INFINITY)
}

/// True where the element is negative infinity.
#[operator(name = "_npi_isneginf", types = boolean)]
fn is_lowest(x: Expr) -> Expr {
    x.eq(f64::NEG_INFINITY)
}

/// True where the element is neither infinite nor NaN.
#[operator(name = "_npi_isfinite", types = boolean)]
fn is_finite(x: Expr) -> Expr {
    x.abs().lt(f64::INFINITY)
}

/// Rounds to the nearest whole number. Halves go to the even neighbour.
#[operator(name = "_npi_rint")]
fn rint(x: Expr) -> Expr {
    x.round_even()
}

#[derive(Params)]
struct Decimals {
    /// How many decimal places stay. With -1 the result is a multiple of 10.
    #[param(default = 0)]
    decimals: i32,
}

/// Rounds to a number of decimal places. Halves go to the even neighbour.
#[operator(name = "_npi_around")]
fn around(&Decimals { decimals }: &Decimals, x: Expr) -> Expr {
    let scale = 10f64.powi(decimals.saturating_abs());
    let rounded = match (x.dtype().is_float(), decimals) {
        (true, 0..) => {
            let scaled = x * scale;
            is_finite(scaled).select(scaled.round_even() / scale, x)
        }
        (true, _) => {
            let count = (x / scale).round_even();
            count.eq(0).select(count, is_finite(x).select(count * scale, x))
        }
        (false, 0..) => x,
        // In integers, so that large ones stay exact.
        (false, -18..) => {
            let rest = x.modulo(scale);
            let is_odd = ((x - rest) / scale).modulo(2);
            x - rest + (rest * 2 + is_odd).gt(scale) * scale
        }
        (false, _) => 0.into(),
    };
    rounded.detach()
}

#[derive(Params)]
struct Replacements {
    /// If false, the frontend gives the input as the output too.
    #[param(name = "copy", default = true)]
    _copy: bool,
    /// The number that replaces NaN.
    #[param(default = 0)]
    nan: f64,
    /// The number that replaces positive infinity, if not the highest that is finite.
    posinf: Option<f64>,
    /// The number that replaces negative infinity, if not the lowest that is finite.
    neginf: Option<f64>,
}

/// Replaces NaN and the infinities by numbers.
#[operator(name = "_npi_nan_to_num")]
fn nan_to_num(new: &Replacements, data: Expr) -> Expr {
    let highest = match data.dtype() {
        DType::F16 => f16::MAX.into(),
        DType::BF16 => bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return data,
    };
    let extreme = data.gt(0).select(new.posinf.unwrap_or(highest), new.neginf.unwrap_or(-highest));
    is_finite(data).select(data, is_nan(data).select(new.nan, extreme))
}
