//! The parameters of the updates that a backend does for many weights at once.

use remx_sdk::OpCall;
use remx_sdk::prelude::*;

use crate::MAX_WEIGHTS;

#[derive(Params)]
pub struct Scaling {
    /// Multiplies the gradient first.
    #[param(default = 1)]
    pub rescale_grad: f32,
    /// Limits the gradient to this magnitude, unless it is negative.
    #[param(default = -1)]
    pub clip_gradient: f32,
}

impl Scaling {
    pub fn apply(&self, grad: Expr) -> Expr {
        clip(grad * self.rescale_grad, self.clip_gradient)
    }

    pub fn pass_to(&self, call: OpCall) -> OpCall {
        call.attr("rescale_grad", self.rescale_grad).attr("clip_gradient", self.clip_gradient)
    }
}

#[derive(Params)]
pub struct Rates {
    /// Each weight's learning rate.
    pub lrs: Vec<f32>,
    /// Each weight's decay.
    pub wds: Vec<f32>,
}

#[derive(Params)]
pub struct Momentum {
    /// How much of the last step carries over.
    #[param(default = 0)]
    pub momentum: f32,
}

#[derive(Params)]
pub struct Betas {
    /// How much of the mean of the gradients carries over.
    #[param(default = 0.9)]
    pub beta1: f32,
    /// How much of the mean of their squares carries over.
    #[param(default = 0.999)]
    pub beta2: f32,
}

impl Betas {
    pub fn update(&self, grad: Expr, mean: &mut Expr, var: &mut Expr) {
        *mean = blend(*mean, grad, self.beta1);
        *var = blend(*var, grad.square(), self.beta2);
    }

    pub fn pass_to(&self, call: OpCall) -> OpCall {
        call.attr("beta1", self.beta1).attr("beta2", self.beta2)
    }
}

#[derive(Params)]
pub struct Moments {
    #[param(flatten)]
    pub betas: Betas,
    /// Added to the divisor.
    #[param(default = 1e-8)]
    pub epsilon: f32,
}

impl Moments {
    /// Updates the moments, and returns the direction to step against.
    pub fn direction(&self, grad: Expr, mean: &mut Expr, var: &mut Expr) -> Expr {
        self.betas.update(grad, mean, var);
        *mean / (var.sqrt() + self.epsilon)
    }

    pub fn pass_to(&self, call: OpCall) -> OpCall {
        self.betas.pass_to(call).attr("epsilon", self.epsilon)
    }
}

/// `R` is [`Rates`], or nothing if those are inputs. `M` is [`Momentum`], [`Moments`] or nothing.
#[derive(Params)]
pub struct MultiUpdate<R: Params, M: Params> {
    #[param(flatten)]
    pub rates: R,
    #[param(flatten)]
    pub method: M,
    #[param(flatten)]
    pub scaling: Scaling,
    /// The number of weights.
    #[param(default = 1, min = 1, max = MAX_WEIGHTS)]
    pub num_weights: usize,
}

/// Limits the magnitude, unless `limit` is negative.
pub fn clip(value: Expr, limit: f32) -> Expr {
    if limit >= 0.0 { value.clamp(-limit, limit) } else { value }
}

/// One step of a moving average that keeps `kept` of its past.
pub fn blend(average: Expr, value: Expr, kept: f32) -> Expr {
    decayed(average, kept, value * (1.0 - f64::from(kept)))
}

/// `state * kept + change` for an input, but 0 in place of a subnormal number. Without gradients a
/// state would stay at one of those for ever, and slow each step down.
pub fn decayed(state: Expr, kept: f32, change: Expr) -> Expr {
    let least = match state.dtype() {
        DType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let new = state * kept + change;
    new.abs().lt(least).select(0, new)
}
