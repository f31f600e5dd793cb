//! Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019). The frontends fold the bias
//! correction into the learning rate.

use remx_optimizer_spec::{MAX_WEIGHTS, Moments, MultiUpdate, Rates, clip};
use remx_sdk::prelude::*;

use crate::common::{Decay, Lazy, mixed_types, one_number, same_but_scalars};
use crate::multi::{Groups, define};

#[derive(Params)]
struct Adam {
    /// The learning rate.
    lr: f32,
    #[param(flatten)]
    moments: Moments,
    #[param(flatten)]
    decay: Decay,
    #[param(flatten)]
    _lazy: Lazy,
}

/// One step of Adam: moves `mean` and `var` towards the gradient and its square, and returns
/// `weight - lr * mean / (sqrt(var) + epsilon)`.
#[operator(aliases = ["_sparse_adam_update"], shapes = Shapes::all_same)]
fn adam_update(step: &Adam, weight: Expr, grad: Expr, mean: &mut Expr, var: &mut Expr) -> Expr {
    weight - step.moments.direction(step.decay.before_clipping(weight, grad), mean, var) * step.lr
}

#[derive(Params)]
struct MultiAdam(MultiUpdate<Rates, Moments>);

impl MultiAdam {
    fn groups(&self) -> Groups {
        Groups { count: self.0.num_weights, states: &["mean", "var"], mixed: false, shared: &[] }
    }
}

#[operator]
impl Operator for MultiAdam {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let Rates { lrs, wds } = &self.0.rates;
        self.groups().signature(signature, &[("lrs", lrs.len()), ("wds", wds.len())])
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.groups().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.groups().types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let MultiUpdate { rates, method, scaling, .. } = &self.0;
        self.groups().update(forward, |index, inputs| {
            let call = op("adam_update").attr("lr", rates.lrs[index]).attr("wd", rates.wds[index]);
            scaling.pass_to(method.pass_to(call)).call(inputs)
        })
    }
}

#[derive(Params)]
struct AdamW {
    /// The learning rate.
    lr: f32,
    #[param(flatten)]
    moments: Moments,
    /// The weight decay, which bypasses the moments and the learning rate.
    #[param(default = 0)]
    wd: f32,
    /// Multiplies the whole step.
    eta: f32,
    /// Limits the gradient to this magnitude, unless it is negative.
    #[param(default = -1)]
    clip_gradient: f32,
}

fn adamw_types(types: &mut Types) -> Result<()> {
    types.default_to(In(4), DType::F32);
    types.same((0..4).map(In).chain([Out(0)]))
}

/// One step of Adam with a separate weight decay. `rescale_grad` holds one number; if that is 0,
/// infinite or NaN, nothing changes.
#[operator(shapes = |shapes| same_but_scalars(shapes, &[4]), types = adamw_types)]
fn _adamw_update(
    step: &AdamW,
    weight: Expr,
    grad: Expr,
    mean: &mut Expr,
    var: &mut Expr,
    rescale_grad: Expr,
) -> Expr {
    let (mut new_mean, mut new_var) = (*mean, *var);
    let grad = clip(grad * rescale_grad, step.clip_gradient);
    let direction = step.moments.direction(grad, &mut new_mean, &mut new_var);
    let proceeds = rescale_grad.ne(0) * rescale_grad.abs().lt(f64::INFINITY);
    (*mean, *var) = (proceeds.select(new_mean, *mean), proceeds.select(new_var, *var));
    proceeds.select(weight - (direction * step.lr + weight * step.wd) * step.eta, weight)
}

/// `_adamw_update` of `weight32`, returned in the type of `weight`.
#[operator(shapes = |shapes| same_but_scalars(shapes, &[5]), types = mixed_types)]
#[expect(unused_variables, reason = "the weight only gives the type")]
fn _mp_adamw_update(
    step: &AdamW,
    weight: Expr,
    grad: Expr,
    mean: &mut Expr,
    var: &mut Expr,
    weight32: &mut Expr,
    rescale_grad: Expr,
) -> Expr {
    *weight32 = _adamw_update(step, *weight32, grad, mean, var, rescale_grad);
    *weight32
}

#[derive(Params)]
struct MultiAdamW<const MIXED: bool> {
    /// Each weight's learning rate.
    lrs: Vec<f32>,
    #[param(flatten)]
    moments: Moments,
    /// Each weight's decay.
    wds: Vec<f32>,
    /// What multiplies each weight's whole step.
    etas: Vec<f32>,
    /// Limits the gradients to this magnitude, unless it is negative.
    #[param(default = -1)]
    clip_gradient: f32,
    /// The number of weights.
    #[param(default = 1, min = 1, max = MAX_WEIGHTS)]
    num_weights: usize,
}

impl<const MIXED: bool> MultiAdamW<MIXED> {
    fn groups(&self) -> Groups {
        let (states, shared) = (&["mean", "var"], &["rescale_grad"]);
        Groups { count: self.num_weights, states, mixed: MIXED, shared }
    }
}

#[operator]
impl<const MIXED: bool> Operator for MultiAdamW<MIXED> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let lists = [("lrs", self.lrs.len()), ("wds", self.wds.len()), ("etas", self.etas.len())];
        self.groups().signature(signature, &lists)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        one_number(shapes, self.groups().end())?;
        self.groups().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.groups().types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let rescale_grad = forward.input(self.groups().end());
        self.groups().update(forward, |index, inputs| {
            let call = op(if MIXED { "_mp_adamw_update" } else { "_adamw_update" });
            let call = self.moments.pass_to(call);
            let call = call.attr("lr", self.lrs[index]).attr("wd", self.wds[index]);
            let call = call.attr("eta", self.etas[index]).attr("clip_gradient", self.clip_gradient);
            call.call(inputs.into_iter().chain([rescale_grad]))
        })
    }
}

register!(|offers| {
    offers.operator::<MultiAdam>(define("_multi_adam_update", "`adam_update` of several weights."));
    let (plain, mixed) = ("`_adamw_update` of several weights.", "`_mp_adamw_update` of several.");
    offers.operator::<MultiAdamW<false>>(define("_multi_adamw_update", plain));
    offers.operator::<MultiAdamW<true>>(define("_multi_mp_adamw_update", mixed));
});

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    fn adamw(rescale_grad: f32) -> Vec<f64> {
        let case = Case::new("_adamw_update").attr("lr", 1).attr("eta", 0.5).attr("wd", 0.25);
        let case = case.attr("beta1", 0.5).attr("beta2", 0.75).attr("epsilon", 0);
        let inputs = [8.0, 2.0, 0.0, 0.0, rescale_grad];
        let case = inputs.into_iter().fold(case, |case, x| case.input(&[1], &[x]));
        case.run().unwrap().into_iter().flatten().collect()
    }

    #[test]
    fn adamw_steps_unless_the_scale_is_unusable() {
        assert_eq!(adamw(2.0), [6.5, 2.0, 4.0]);
        for scale in [0.0, f32::NAN, f32::INFINITY] {
            assert_eq!(adamw(scale), [8.0, 0.0, 0.0]);
        }
    }
}
