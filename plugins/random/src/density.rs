//! Probability densities, with gradients.

use std::marker::PhantomData;

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::laws::{Law, times_ln};
use crate::rules::input;
use crate::samplers::describe_between_inputs;

#[derive(Params)]
struct Scale {
    /// Returns the logarithm of the density.
    #[param(default = false)]
    is_log: bool,
}

impl Scale {
    fn apply(&self, log_density: Expr) -> Expr {
        if self.is_log { log_density } else { log_density.exp() }
    }
}

fn one_float_type(types: &mut Types) -> Result<()> {
    types.all_same()?;
    types.require_float(In(0))
}

/// States that the parameters have the samples' leading axes, and then their last `event` axes.
fn parameter_shapes(shapes: &mut Shapes, event: usize) -> Result<()> {
    shapes.same((1..shapes.input_count()).map(In))?;
    let (Some(sample), Some(own)) = (shapes.dims(In(0)), shapes.dims(In(1))) else { return Ok(()) };
    let (name, rank) = (shapes.name(In(1)), sample.len());
    ensure!((event..=rank).contains(&own.len()), "{name} must have {event} to {rank} dimensions");
    shapes.set(In(1), [&sample[..own.len() - event], &sample[rank - event..]].concat())
}

pub struct Density<L>(Scale, PhantomData<L>);

impl<L: Law> Params for Density<L> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self(Scale::parse(attrs)?, PhantomData))
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        params.push(input("sample", "Where to take the density."));
        describe_between_inputs::<L, Scale>(params);
    }
}

#[operator]
impl<L: Law> Operator for Density<L> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs([&["sample"], L::INPUTS].concat());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        parameter_shapes(shapes, 0)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        one_float_type(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let sample = forward.input(0);
        let sample = if L::IS_DISCRETE { op("BlockGrad").call([sample]) } else { sample };
        let mut shape = forward.input(1).shape();
        shape.resize(sample.shape().len(), 1);
        let [a, b] = [1, L::INPUTS.len()].map(|index| forward.input(index).reshape(&shape));
        Ok(vec![map([sample, a, b], |[x, a, b]| self.0.apply(L::log_density(x, [a, b])))])
    }
}

fn dirichlet_shapes(shapes: &mut Shapes) -> Result<()> {
    parameter_shapes(shapes, 1)?;
    let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
    dims.pop();
    shapes.set(Out(0), if dims.is_empty() { vec![1] } else { dims })
}

/// The density of a Dirichlet distribution at each vector along the last axis of `sample`.
#[operator(aliases = ["random_pdf_dirichlet"], shapes = dirichlet_shapes, types = one_float_type)]
fn _random_pdf_dirichlet(scale: &Scale, sample: Value, alpha: Value) -> Value {
    let (mut shape, mut aligned) = (sample.shape(), alpha.shape());
    let classes = aligned.pop().unwrap_or(1);
    aligned.resize(shape.len() - 1, 1);
    aligned.push(classes);
    let alpha = alpha.reshape(&aligned);
    let sum = |value| op("sum").attr("axis", -1).attr("keepdims", true).call([value]);
    let terms = sum(map([sample, alpha], |[x, a]| times_ln(a - 1, x) - a.ln_gamma()));
    let out = map([terms, sum(alpha)], |[terms, total]| scale.apply(terms + total.ln_gamma()));
    shape.pop();
    if shape.is_empty() { out } else { out.reshape(&shape) }
}
