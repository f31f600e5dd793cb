//! Other updates that adapt the step to each element's history.

use remx_optimizer_spec::{Scaling, blend, clip, decayed};
use remx_sdk::prelude::*;

use crate::common::{Decay, warmth};

#[derive(Params)]
struct Rate {
    /// The learning rate.
    lr: f32,
    /// How much of the moving averages of the gradient carries over.
    #[param(default = 0.95)]
    gamma1: f32,
}

#[derive(Params)]
struct Limits {
    /// Added under the square root.
    #[param(default = 1e-8)]
    epsilon: f32,
    #[param(flatten)]
    decay: Decay,
    /// Limits the new weight to this magnitude, unless it is negative.
    #[param(default = -1)]
    clip_weights: f32,
}

#[derive(Params)]
struct RmsProp(Rate, Limits);

/// One step of RMSProp (Tieleman and Hinton, 2012), where `n` is the mean square of the gradient.
#[operator(shapes = Shapes::all_same)]
fn rmsprop_update(RmsProp(rate, limits): &RmsProp, weight: Expr, grad: Expr, n: &mut Expr) -> Expr {
    let grad = limits.decay.before_clipping(weight, grad);
    *n = blend(*n, grad.square(), rate.gamma1);
    clip(weight - grad / (*n + limits.epsilon).sqrt() * rate.lr, limits.clip_weights)
}

#[derive(Params)]
struct CentredRmsProp {
    #[param(flatten)]
    rate: Rate,
    /// How much of the last step carries over.
    #[param(default = 0.9)]
    gamma2: f32,
    #[param(flatten)]
    limits: Limits,
}

/// One step of RMSProp after Graves (2013), with `g` the mean gradient and `delta` the momentum.
#[operator(shapes = Shapes::all_same)]
fn rmspropalex_update(
    CentredRmsProp { rate, gamma2, limits }: &CentredRmsProp,
    weight: Expr,
    grad: Expr,
    n: &mut Expr,
    g: &mut Expr,
    delta: &mut Expr,
) -> Expr {
    let grad = limits.decay.before_clipping(weight, grad);
    (*n, *g) = (blend(*n, grad.square(), rate.gamma1), blend(*g, grad, rate.gamma1));
    *delta = decayed(*delta, *gamma2, grad * -rate.lr / (*n - g.square() + limits.epsilon).sqrt());
    clip(weight + *delta, limits.clip_weights)
}

#[derive(Params)]
struct Ftrl {
    /// The learning rate.
    lr: f32,
    /// The strength of the L1 penalty.
    #[param(default = 0.01)]
    lamda1: f32,
    /// Damps the first steps.
    #[param(default = 1)]
    beta: f32,
    #[param(flatten)]
    decay: Decay,
}

/// One step of follow-the-regularised-leader (McMahan et al., 2013).
#[operator(aliases = ["_sparse_ftrl_update"], shapes = Shapes::all_same)]
fn ftrl_update(step: &Ftrl, weight: Expr, grad: Expr, z: &mut Expr, n: &mut Expr) -> Expr {
    let (grad, old_root) = (step.decay.scaling.apply(grad), n.sqrt());
    *n += grad.square();
    *z += grad - (n.sqrt() - old_root) * weight / step.lr;
    let shrunk = z.clamp(-step.lamda1, step.lamda1) - *z;
    shrunk / ((n.sqrt() + step.beta) / step.lr + step.decay.wd)
}

#[derive(Params)]
struct Ftml {
    /// The learning rate.
    lr: f32,
    /// How much of the mean of the gradients carries over.
    #[param(default = 0.6, min = 0, max = 1)]
    beta1: f32,
    /// How much of the mean of their squares carries over.
    #[param(default = 0.999, min = 0, max = 1)]
    beta2: f32,
    /// Added to the divisor.
    #[param(default = 9.99999993922529e-9)]
    epsilon: f64,
    /// The number of this step, from 1.
    t: i32,
    /// The weight decay: this much of the weight is added to the gradient.
    #[param(default = 0)]
    wd: f32,
    /// Multiplies the gradient first.
    #[param(default = 1)]
    rescale_grad: f32,
    /// Limits the gradient to this magnitude, unless it is negative.
    #[param(default = -1)]
    clip_grad: f32,
}

/// One step of follow-the-moving-leader (Zheng and Kwok, 2017).
#[operator(shapes = Shapes::all_same)]
fn ftml_update(
    step: &Ftml,
    weight: Expr,
    grad: Expr,
    d: &mut Expr,
    v: &mut Expr,
    z: &mut Expr,
) -> Expr {
    let grad = clip(grad * step.rescale_grad + weight * step.wd, step.clip_grad);
    *v = blend(*v, grad.square(), step.beta2);
    let root = (*v / warmth(step.beta2, step.t)).sqrt() + step.epsilon;
    let divisor = root * (warmth(step.beta1, step.t) / f64::from(step.lr));
    *z = blend(*z, grad, step.beta1) - (divisor - *d * step.beta1) * weight;
    *d = divisor;
    -*z / divisor
}

#[derive(Params)]
struct AdaGrad {
    /// The learning rate.
    lr: f32,
    /// Added under the square root.
    #[param(default = 1e-7)]
    epsilon: f32,
    /// Must be 0.
    #[param(default = 0, min = 0, max = 0, name = "wd")]
    _wd: f32,
    #[param(flatten)]
    scaling: Scaling,
}

/// One step of AdaGrad, where `history` is the sum of the squared gradients.
#[operator(shapes = Shapes::all_same)]
fn _sparse_adagrad_update(step: &AdaGrad, weight: Expr, grad: Expr, history: &mut Expr) -> Expr {
    let grad = step.scaling.apply(grad);
    *history += grad.square();
    weight - grad / (*history + step.epsilon).sqrt() * step.lr
}

#[derive(Params)]
struct GroupAdaGrad {
    /// The learning rate.
    lr: f32,
    #[param(flatten)]
    scaling: Scaling,
    /// Added under the square root.
    #[param(default = 1e-5)]
    epsilon: f32,
}

/// One step of AdaGrad with one number of `history` for each row, which sums the mean squares.
#[operator(
    name = "_contrib_group_adagrad_update",
    inputs = ["weight", "grad", "history"],
    mutates = ["history"],
)]
impl Operator for GroupAdaGrad {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), In(1), Out(0)])?;
        let rows = shapes.same_dim([(In(0), 0), (In(2), 0)])?;
        let fits = |shape: Vec<usize>| shape.iter().product::<usize>() as i64 == rows;
        ensure!(shapes.known(In(2)).is_none_or(fits), "history must have one number for each row");
        Ok(())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (weight, history) = (forward.input(0), forward.input(2));
        let (shape, rows) = (weight.shape(), history.size());
        let matrix = [rows, shape[1..].iter().product()];
        let grad = map([forward.input(1).reshape(&matrix)], |[grad]| self.scaling.apply(grad));
        let squares = op("mean").attr("axis", 1).call([grad * grad]).reshape(&history.shape());
        let total = op("_accumulate").call([squares, history]).reshape(&[rows, 1]);
        let operands = [weight.reshape(&matrix), grad, total];
        let out = map(operands, |[w, g, total]| w - g * self.lr / (total + self.epsilon).sqrt());
        Ok(vec![out.reshape(&shape)])
    }
}

/// Adds `value` to `total`, and returns that.
#[operator(internal)]
fn _accumulate(value: Expr, total: &mut Expr) -> Expr {
    *total += value;
    *total
}
