//! Parameters, formulas and inference rules that the updates share.

use remx_optimizer_spec::{Scaling, clip};
use remx_sdk::prelude::*;

#[derive(Params)]
pub struct Decay {
    /// The weight decay: this much of the weight is added to the gradient.
    #[param(default = 0)]
    pub wd: f32,
    #[param(flatten)]
    pub scaling: Scaling,
}

impl Decay {
    /// The gradient with the decay added after clipping.
    pub fn after_clipping(&self, weight: Expr, grad: Expr) -> Expr {
        self.scaling.apply(grad) + weight * self.wd
    }

    /// The gradient with the decay added before clipping.
    pub fn before_clipping(&self, weight: Expr, grad: Expr) -> Expr {
        clip(grad * self.scaling.rescale_grad + weight * self.wd, self.scaling.clip_gradient)
    }
}

#[derive(Params)]
pub struct Lazy {
    /// Has no effect on a dense gradient.
    #[param(default = true, name = "lazy_update")]
    _lazy_update: bool,
}

/// `1 - beta ** step`: how much of its full value a moving average that began at 0 has reached.
pub fn warmth(beta: f32, step: i32) -> f64 {
    1.0 - f64::from(beta).powi(step)
}

/// The input is a vector of one element, or a scalar.
pub fn one_number(shapes: &mut Shapes, input: usize) -> Result<()> {
    let is_scalar = shapes.dims(In(input)).is_some_and(|dims| dims.is_empty());
    if is_scalar { Ok(()) } else { shapes.set(In(input), [1]) }
}

/// The inputs at `scalars` hold one number. All other inputs and the output have one shape.
pub fn same_but_scalars(shapes: &mut Shapes, scalars: &[usize]) -> Result<()> {
    scalars.iter().try_for_each(|&index| one_number(shapes, index))?;
    let others = (0..shapes.input_count()).filter(|index| !scalars.contains(index));
    shapes.same(others.map(In).chain([Out(0)]))
}

/// The weight, the gradient and the output have one type, and the other inputs are float32.
pub fn mixed_types(types: &mut Types) -> Result<()> {
    types.same([In(0), In(1), Out(0)])?;
    (2..types.input_count()).try_for_each(|index| types.set(In(index), DType::F32))
}
