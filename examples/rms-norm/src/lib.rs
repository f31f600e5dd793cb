//! Row expressions. Each is one pass over a row, in any type and on any device, and so is its gradient.

use remx_sdk::prelude::*;

plugin!();

/// Divides each row by its root mean square, and scales it.
#[operator]
fn rms_norm(data: Expr, gamma: Expr) -> Expr {
    data * (data.square().mean(-1) + 1e-6).rsqrt() * gamma
}

/// The softmax of the elements of each row where `mask` is not 0.
#[operator(types = Types::like_first)]
fn masked_softmax(data: Expr, mask: Expr) -> Expr {
    mask.select(data, f64::NEG_INFINITY).softmax(-1)
}

/// The loss of each row of scores. `label` has the right column, and a last axis of length 1.
#[operator(types = Types::like_first)]
fn cross_entropy(scores: Expr, label: Expr) -> Expr {
    scores.log_sum_exp(-1) - Expr::position(-1).eq(label).select(scores, 0).sum(-1)
}
