//! Common functions whose obvious formulas overflow, or have a wrong derivative at 0.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::Expr;

impl Expr {
    /// `1 / sqrt(x)`.
    pub fn rsqrt(self) -> Self {
        self.sqrt().recip()
    }

    /// `max(x, 0)`, with the derivative 0 at 0, as MXNet's has.
    pub fn relu(self) -> Self {
        let out = self.max(0);
        out.with_derivatives([(self, out.gt(0))])
    }

    /// `ln(1 + exp(x))`.
    pub fn softplus(self) -> Self {
        (self.max(0) + (-self.abs()).exp().ln_1p()).with_derivatives([(self, self.sigmoid())])
    }

    /// `ln(sigmoid(x))`.
    pub fn log_sigmoid(self) -> Self {
        -(-self).softplus()
    }

    /// `ln(exp(x) + exp(other))`.
    pub fn log_add_exp(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        // Two equal infinities have no difference.
        let (is_tie, difference) = (self.eq(other), self - other);
        let gap = is_tie.select(0, difference).with_derivatives([(difference, 1.into())]);
        let out = self.max(other) + is_tie.select(LN_2, (-gap.abs()).exp().ln_1p());
        out.with_derivatives([(self, gap.sigmoid()), (other, (-gap).sigmoid())])
    }

    /// `x * sigmoid(x)`, also called swish.
    pub fn silu(self) -> Self {
        self * self.sigmoid()
    }

    /// `x` times the normal distribution's probability below it.
    pub fn gelu(self) -> Self {
        0.5 * self * (1 + (self * FRAC_1_SQRT_2).erf())
    }
}
