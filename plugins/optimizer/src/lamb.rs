//! Updates that scale each layer's step by its norm: LAMB (You et al., 2020) and LARS (2017).

use remx_optimizer_spec::{Betas, MAX_WEIGHTS, Scaling};
use remx_sdk::prelude::*;

use crate::common::{same_but_scalars, warmth};
use crate::multi::{Groups, define};

#[derive(Params)]
struct Moments {
    #[param(flatten)]
    betas: Betas,
    /// Added to the divisor.
    #[param(default = 1e-6)]
    epsilon: f32,
}

#[derive(Params)]
struct Direction {
    #[param(flatten)]
    moments: Moments,
    /// The number of this step, from 1.
    t: i32,
    /// Corrects the moments for having started at 0.
    #[param(default = true)]
    bias_correction: bool,
    /// The weight decay, which bypasses the moments.
    wd: f32,
    #[param(flatten)]
    scaling: Scaling,
}

/// The first half of a LAMB step: updates the moments, and returns Adam's direction plus the decay.
#[operator(shapes = Shapes::all_same)]
fn lamb_update_phase1(
    step: &Direction,
    weight: Expr,
    grad: Expr,
    mean: &mut Expr,
    var: &mut Expr,
) -> Expr {
    let Moments { betas, epsilon } = &step.moments;
    betas.update(step.scaling.apply(grad), mean, var);
    let corrected = |moment: Expr, beta| match step.bias_correction {
        true => moment / warmth(beta, step.t),
        false => moment,
    };
    corrected(*mean, betas.beta1) / (corrected(*var, betas.beta2).sqrt() + *epsilon)
        + weight * step.wd
}

/// All ports but the two that have the weight's type are float32.
fn float32_but(types: &mut Types, narrow: [remx_sdk::Port; 2]) -> Result<()> {
    types.same(narrow)?;
    let ports = (0..types.input_count()).map(In).chain([Out(0)]);
    ports.filter(|port| !narrow.contains(port)).try_for_each(|port| types.set(port, DType::F32))
}

/// `lamb_update_phase1` of `weight32`, in float32.
#[operator(shapes = Shapes::all_same, types = |types| float32_but(types, [In(0), In(1)]))]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn mp_lamb_update_phase1(
    step: &Direction,
    weight: Expr,
    grad: Expr,
    mean: &mut Expr,
    var: &mut Expr,
    weight32: Expr,
) -> Expr {
    lamb_update_phase1(step, weight32, grad, mean, var)
}

#[derive(Params)]
struct Bounds {
    /// The least that the weight's norm counts as, unless this is negative.
    #[param(default = -1)]
    lower_bound: f32,
    /// The most that the weight's norm counts as, unless this is negative.
    #[param(default = -1)]
    upper_bound: f32,
}

#[derive(Params)]
struct Step {
    /// The learning rate.
    lr: f32,
    #[param(flatten)]
    bounds: Bounds,
}

/// The second half of a LAMB step: `weight - lr * r1 / r2 * g`, where `r1` is the norm of the
/// weight and `r2` that of the direction `g`. If either is 0, their ratio counts as 1.
#[operator(
    shapes = |shapes| same_but_scalars(shapes, &[2, 3]),
    types = |types| {
        types.same([In(0), In(1), Out(0)])?;
        types.get(In(0)).into_iter().for_each(|dtype| types.default_to(In(2), dtype));
        types.same([In(2), In(3)])
    },
)]
fn lamb_update_phase2(step: &Step, weight: Expr, g: Expr, r1: Expr, r2: Expr) -> Expr {
    let Bounds { lower_bound, upper_bound } = step.bounds;
    let r1 = if lower_bound >= 0.0 { r1.max(lower_bound) } else { r1 };
    let r1 = if upper_bound >= 0.0 { r1.min(upper_bound) } else { r1 };
    weight - (r1.ne(0) * r2.ne(0)).select(r1 / r2, 1) * step.lr * g
}

/// `lamb_update_phase2` of `weight32`, returned in the type of `weight`.
#[operator(
    shapes = |shapes| same_but_scalars(shapes, &[2, 3]),
    types = |types| float32_but(types, [In(0), Out(0)]))]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn mp_lamb_update_phase2(
    step: &Step,
    weight: Expr,
    g: Expr,
    r1: Expr,
    r2: Expr,
    weight32: &mut Expr,
) -> Expr {
    *weight32 = lamb_update_phase2(step, *weight32, g, r1, r2);
    *weight32
}

#[derive(Params)]
struct MultiLamb<const MIXED: bool> {
    /// Each weight's learning rate.
    learning_rates: Vec<f32>,
    #[param(flatten)]
    moments: Moments,
    /// Each weight's decay.
    wds: Vec<f32>,
    /// Multiplies the gradients first.
    #[param(default = 1)]
    rescale_grad: f32,
    #[param(flatten)]
    bounds: Bounds,
    /// Limits the gradients to this magnitude, unless it is negative.
    #[param(default = -1)]
    clip_gradient: f32,
    /// Corrects the moments for having started at 0.
    #[param(default = true)]
    bias_correction: bool,
    /// The number of each weight's step, from 1.
    step_count: Vec<usize>,
    /// The number of weights.
    #[param(default = 1, min = 1, max = MAX_WEIGHTS)]
    num_tensors: usize,
}

impl<const MIXED: bool> MultiLamb<MIXED> {
    fn groups(&self) -> Groups {
        Groups { count: self.num_tensors, states: &["mean", "var"], mixed: MIXED, shared: &[] }
    }
}

#[operator]
impl<const MIXED: bool> Operator for MultiLamb<MIXED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let lists = [
            ("learning_rates", self.learning_rates.len()),
            ("wds", self.wds.len()),
            ("step_count", self.step_count.len()),
        ];
        self.groups().signature(signature, &lists)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.groups().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.groups().types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let phase = |n| op(&format!("{}lamb_update_phase{n}", if MIXED { "mp_" } else { "" }));
        let scaling =
            Scaling { rescale_grad: self.rescale_grad, clip_gradient: self.clip_gradient };
        self.groups().update(forward, |index, inputs| {
            let (weight, copy) = (inputs[0], inputs.get(4).copied());
            let first = scaling.pass_to(self.moments.betas.pass_to(phase(1)));
            let first = first.attr("epsilon", self.moments.epsilon).attr("wd", self.wds[index]);
            let first = first.attr("bias_correction", self.bias_correction);
            let direction = first.attr("t", self.step_count[index]).call(inputs);
            let [r1, r2] = [weight, direction].map(|value| {
                map([op("multi_sum_sq").attr("num_arrays", 1).call([value])], |[x]| x.sqrt())
            });
            let second = phase(2).attr("lr", self.learning_rates[index]);
            let second = second.attr("lower_bound", self.bounds.lower_bound);
            let second = second.attr("upper_bound", self.bounds.upper_bound);
            second.call([weight, direction, r1, r2].into_iter().chain(copy))
        })
    }
}

register!(|offers| {
    let plain = "Both halves of a LAMB step, for several weights.";
    offers.operator::<MultiLamb<false>>(define("_multi_lamb_update", plain));
    let mixed = "`_multi_lamb_update` with a float32 copy of each weight.";
    offers.operator::<MultiLamb<true>>(define("_multi_mp_lamb_update", mixed));
});

#[derive(Params)]
struct Lars {
    /// The trust coefficient.
    eta: f32,
    /// Added to the divisor.
    eps: f32,
    /// Multiplies the gradients' norms.
    #[param(default = 1)]
    rescale_grad: f32,
}

/// Each layer's learning rate under LARS, from the sums of the squares of its weights and gradients.
#[operator(shapes = Shapes::all_same)]
fn multi_lars(lars: &Lars, lrs: Expr, weights_sum_sq: Expr, grads_sum_sq: Expr, wds: Expr) -> Expr {
    let (weights, grads) = (weights_sum_sq.sqrt(), grads_sum_sq.sqrt());
    let trust = weights * lars.eta / (grads * lars.rescale_grad + wds * weights + lars.eps);
    (weights.gt(0) * grads.gt(0)).select(lrs * trust, lrs)
}
