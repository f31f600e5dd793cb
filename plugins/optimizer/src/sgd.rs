//! Gradient descent, with and without momentum.

use remx_optimizer_spec::{blend, decayed};
use remx_sdk::prelude::*;

use crate::common::{Decay, Lazy, mixed_types};

#[derive(Params)]
struct Step {
    /// The learning rate.
    lr: f32,
    #[param(flatten)]
    decay: Decay,
}

#[derive(Params)]
struct Momentum {
    /// The learning rate.
    lr: f32,
    /// How much of the last step carries over.
    #[param(default = 0)]
    momentum: f32,
    #[param(flatten)]
    decay: Decay,
}

/// Parameters that end in `lazy_update`.
#[derive(Params)]
struct Lazily<P: Params>(P, #[expect(dead_code, reason = "it is only parsed")] Lazy);

/// One step of gradient descent: `weight - lr * (grad + wd * weight)`.
#[operator(aliases = ["_sparse_sgd_update"], shapes = Shapes::all_same)]
fn sgd_update(Lazily(step, _): &Lazily<Step>, weight: Expr, grad: Expr) -> Expr {
    weight - step.decay.after_clipping(weight, grad) * step.lr
}

/// `sgd_update` of `weight32`, returned in the type of `weight`.
#[operator(shapes = Shapes::all_same, types = mixed_types)]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn mp_sgd_update(step: &Lazily<Step>, weight: Expr, grad: Expr, weight32: &mut Expr) -> Expr {
    *weight32 = sgd_update(step, *weight32, grad);
    *weight32
}

/// One step with momentum: `mom = momentum * mom - lr * (grad + wd * weight)`, then `weight + mom`.
#[operator(aliases = ["_sparse_sgd_mom_update"], shapes = Shapes::all_same)]
fn sgd_mom_update(
    Lazily(step, _): &Lazily<Momentum>,
    weight: Expr,
    grad: Expr,
    mom: &mut Expr,
) -> Expr {
    *mom = decayed(*mom, step.momentum, step.decay.after_clipping(weight, grad) * -step.lr);
    weight + *mom
}

/// `sgd_mom_update` of `weight32`, returned in the type of `weight`.
#[operator(shapes = Shapes::all_same, types = mixed_types)]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn mp_sgd_mom_update(
    step: &Lazily<Momentum>,
    weight: Expr,
    grad: Expr,
    mom: &mut Expr,
    weight32: &mut Expr,
) -> Expr {
    *weight32 = sgd_mom_update(step, *weight32, grad, mom);
    *weight32
}

/// One step with Nesterov's momentum, which looks one step of momentum ahead.
#[operator(shapes = Shapes::all_same)]
fn nag_mom_update(step: &Momentum, weight: Expr, grad: Expr, mom: &mut Expr) -> Expr {
    let descent = step.decay.after_clipping(weight, grad) * step.lr;
    *mom = decayed(*mom, step.momentum, -descent);
    weight + *mom * step.momentum - descent
}

/// `nag_mom_update` of `weight32`, returned in the type of `weight`.
#[operator(shapes = Shapes::all_same, types = mixed_types)]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn mp_nag_mom_update(
    step: &Momentum,
    weight: Expr,
    grad: Expr,
    mom: &mut Expr,
    weight32: &mut Expr,
) -> Expr {
    *weight32 = nag_mom_update(step, *weight32, grad, mom);
    *weight32
}

/// One step against the gradient's sign: `weight - lr * (sign(grad) + wd * weight)`.
#[operator(shapes = Shapes::all_same)]
fn signsgd_update(step: &Step, weight: Expr, grad: Expr) -> Expr {
    weight - (grad.sign() + weight * step.decay.wd) * step.lr
}

#[derive(Params)]
struct Signum {
    #[param(flatten)]
    step: Momentum,
    /// A weight decay that does not pass through the momentum.
    #[param(default = 0)]
    wd_lh: f32,
}

/// One step against the sign of the gradient's moving average.
#[operator(shapes = Shapes::all_same)]
fn signum_update(
    Signum { step, wd_lh }: &Signum,
    weight: Expr,
    grad: Expr,
    mom: &mut Expr,
) -> Expr {
    *mom = blend(*mom, -step.decay.after_clipping(weight, grad), step.momentum);
    weight + (mom.sign() - weight * *wd_lh) * step.lr
}

#[cfg(test)]
mod tests {
    use remx_sdk::DType;
    use remx_sdk::testing::Case;

    #[test]
    fn momentum_is_updated_in_place() {
        let case = Case::new("sgd_mom_update").attr("lr", 0.5).attr("momentum", 0.25);
        let case = [1.0f32, 4.0, 2.0].into_iter().fold(case, |case, x| case.input(&[1], &[x]));
        let out = case.run().unwrap();
        assert_eq!([out[0][0], out[1][0]], [-0.5, -1.5]);
    }

    #[test]
    fn the_float32_copy_keeps_a_step_that_float16_loses() {
        let case = Case::new("mp_sgd_update").attr("lr", 0.25);
        let case = case.input_as(DType::F16, &[1], &[2048]).input_as(DType::F16, &[1], &[1]);
        let out = case.input(&[1], &[2048.0f32]).run().unwrap();
        assert_eq!([out[0][0], out[1][0]], [2048.0, 2047.75]);
    }
}
