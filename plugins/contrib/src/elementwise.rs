//! Formulas, most of them with a gradient that is not their derivative.

use remx_sdk::prelude::*;

#[derive(Params)]
struct Coefficients {
    /// The factor of the square.
    #[param(default = 0)]
    a: f32,
    /// The factor of the element.
    #[param(default = 0)]
    b: f32,
    /// The constant.
    #[param(default = 0)]
    c: f32,
}

/// `a * x^2 + b * x + c`
#[operator(name = "_contrib_quadratic")]
fn quadratic(of: &Coefficients, data: Expr) -> Expr {
    (data * of.a + of.b) * data + of.c
}

/// `round`, but the gradient passes through unchanged.
#[operator(name = "_contrib_round_ste", aliases = ["_sparse__contrib_round_ste"])]
fn round_straight_through(data: Expr) -> Expr {
    data.round().with_derivatives([(data, 1.into())])
}

/// `sign`, but the gradient passes through unchanged.
#[operator(name = "_contrib_sign_ste", aliases = ["_sparse__contrib_sign_ste"])]
fn sign_straight_through(data: Expr) -> Expr {
    data.sign().with_derivatives([(data, 1.into())])
}

#[derive(Params)]
struct Multiplier {
    /// The factor of the gradient.
    #[param(default = 1)]
    scalar: f64,
    /// Has no effect.
    #[param(default = true, name = "is_int")]
    _is_int: bool,
}

/// The data itself, but its gradient is multiplied by `scalar`.
#[operator(name = "_contrib_gradientmultiplier")]
fn gradient_multiplier(by: &Multiplier, data: Expr) -> Expr {
    data.with_derivatives([(data, by.scalar.into())])
}

/// Divides by the square root of the length of the last axis.
#[operator(name = "_contrib_div_sqrt_dim", shapes = Shapes::all_same)]
fn div_sqrt_dim(data: Value) -> Result<Value> {
    let length = data.shape().pop().ok_or_else(|| error!("data needs an axis"))?;
    Ok(data / (length as f64).sqrt())
}
