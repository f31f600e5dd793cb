//! Row expressions: formulas with sums and maxima along axes.
//!
//! The inputs are broadcast together first, and an axis is one of that joint shape. A reduction keeps its
//! axis, with length 1. To the host such an operator is a composition that calls `_row_expression`.

mod axes;
mod emit;
mod lines;
mod node;

pub(crate) use axes::Axes;
pub(crate) use emit::{Outline, emit};
pub use lines::Lines;
pub use node::RowExpression;
use remx_abi::Primitive as P;

use super::Expr;
use super::trace::push_term;

impl Expr {
    #[track_caller]
    fn reduce(self, primitive: P, axis: i32) -> Self {
        push_term(primitive, [self.index() as u32, 0, 0], axis.into())
    }

    /// The index of each element along an axis.
    #[track_caller]
    pub fn position(axis: i32) -> Self {
        push_term(P::POSITION, [0; 3], axis.into())
    }

    /// The length of an axis.
    pub fn length(axis: i32) -> Self {
        Self::from(1).sum(axis)
    }

    /// The sum along an axis of the broadcast inputs, which counts from the end if it is negative.
    /// The formula still takes one pass over each row. A result that is the same all along
    /// the axis has length 1 there.
    #[track_caller]
    pub fn sum(self, axis: i32) -> Self {
        self.reduce(P::ROW_SUM, axis)
    }

    /// See [`Expr::sum`].
    #[track_caller]
    pub fn mean(self, axis: i32) -> Self {
        self.sum(axis) / Self::length(axis)
    }

    /// The greatest along an axis, or NaN if there is one. Ties share the gradient.
    #[track_caller]
    pub fn max_along(self, axis: i32) -> Self {
        self.reduce(P::ROW_MAX, axis)
    }

    /// See [`Expr::max_along`].
    #[track_caller]
    pub fn min_along(self, axis: i32) -> Self {
        -(-self).max_along(axis)
    }

    /// The greatest, which is subtracted before `exp`; 0 if that is infinite.
    fn offset(self, axis: i32) -> Self {
        let top = self.max_along(axis).detach();
        top.abs().eq(f64::INFINITY).select(0, top)
    }

    /// `ln(sum(exp(x)))` along an axis, without overflow.
    pub fn log_sum_exp(self, axis: i32) -> Self {
        let offset = self.offset(axis);
        (self - offset).exp().sum(axis).ln() + offset
    }

    /// `exp(x) / sum(exp(x))` along an axis, without overflow. A row that is all minus infinity,
    /// because all of it is masked, gives zeros.
    pub fn softmax(self, axis: i32) -> Self {
        let powers = (self - self.offset(axis)).exp();
        powers.select(powers * powers.sum(axis).recip(), 0)
    }

    /// The logarithm of [`Expr::softmax`], without underflow.
    pub fn log_softmax(self, axis: i32) -> Self {
        let shifted = self - self.offset(axis);
        shifted - shifted.exp().sum(axis).ln()
    }
}
