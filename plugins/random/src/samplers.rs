//! The three ways to sample from a [`Law`].

use std::marker::PhantomData;

use remx_random_spec::FloatType;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use crate::laws::Law;
use crate::rules::{Repeats, input};

/// In the kernel, since MXNet raises this error when the result is read.
fn check<L: Law>(parameters: [f64; 2], rule: fn([f64; 2]) -> Result<()>) -> Result<()> {
    for (name, value) in L::INPUTS.iter().zip(parameters) {
        ensure!(value.is_finite(), "{name} must be finite, but is {value}");
    }
    rule(parameters)
}

/// About how many operations a sample takes.
const COST: usize = 20;

/// Gives each distribution an equal run of the output. `dtype` is the type that `parameters` came in.
fn fill<L: Law, T: Float>(
    call: &Call,
    distributions: usize,
    parameters: impl Fn(usize) -> [f64; 2] + Sync,
    dtype: DType,
) -> Result<()> {
    fn runs<L: Law, T: Float>(
        call: &Call,
        length: usize,
        parameters: impl Fn(usize) -> [f64; 2] + Sync,
        dtype: DType,
    ) -> Result<()> {
        call.draw_in_parts(call.output_slice::<T>(0), COST, |twister, mut index, mut rest| {
            while let Some(run) = rest.split_off_mut(..rest.len().min(length - index % length))
                && !run.is_empty()
            {
                L::fill(twister, parameters(index / length), dtype, run);
                index += run.len();
            }
        })
    }
    let length = call.size(Out(0)) / distributions.max(1);
    match L::draws_doubles(call.dtype(Out(0))) {
        true => runs::<L, f64>(call, length, parameters, dtype),
        false => runs::<L, T>(call, length, parameters, dtype),
    }
}

fn fill_from<L: Law, T: Float>(law: &L, call: &Call) -> Result<()> {
    let parameters = law.values();
    check::<L>(parameters, L::check)?;
    fill::<L, T>(call, 1, |_| parameters, DType::F32)
}

#[derive(Params)]
pub struct Sampler<L: Law>(remx_random_spec::Sampler<L>);

#[operator(dispatch = Out(0))]
impl<L: Law> Operator for Sampler<L> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.placement.shape.apply(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.dtype.apply(types)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        fill_from::<L, T>(&self.0.law, call)
    }
}

pub struct Like<L>(L);

impl<L: Law> Params for Like<L> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        L::parse(attrs).map(Self)
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        L::describe(params);
        params.push(input("data", "Gives the shape and the type."));
    }
}

#[operator(zero_gradient)]
impl<L: Law> Operator for Like<L> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(["data"]);
        Ok(())
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        fill_from::<L, T>(&self.0, call)
    }
}

/// Lists a law's first input, then the parameters `P`, then its second input, as MXNet does.
pub fn describe_between_inputs<L: Law, P: Params>(params: &mut Vec<ParamInfo>) {
    let mut inputs = L::INPUTS.iter().map(|name| input(name, "A parameter of each distribution."));
    params.extend(inputs.next());
    P::describe(params);
    params.extend(inputs);
}

#[derive(Params)]
struct Draws(Repeats, FloatType);

pub struct PerElement<L>(Draws, PhantomData<L>);

impl<L: Law> Params for PerElement<L> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self(Draws::parse(attrs)?, PhantomData))
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        describe_between_inputs::<L, Draws>(params);
    }
}

#[operator(dispatch = Out(0), zero_gradient)]
impl<L: Law> Operator for PerElement<L> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(L::INPUTS.iter().copied());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Draws(repeats, _) = &self.0;
        if let Some(out) = shapes.dims(Out(0)).filter(|out| out.len() > repeats.shape.len()) {
            shapes.set(In(0), out[..out.len() - repeats.shape.len()].to_vec())?;
        }
        shapes.same((0..L::INPUTS.len()).map(In))?;
        shapes.dims(In(0)).map_or(Ok(()), |dims| shapes.set(Out(0), repeats.after(&dims)?))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same((0..L::INPUTS.len()).map(In))?;
        self.0.1.apply(types)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (first, second) = (call.input_slice(0), call.input_slice(L::INPUTS.len() - 1));
        first.iter().zip(second).try_for_each(|(&a, &b)| check::<L>([a, b], L::check_element))?;
        fill::<L, T>(call, first.len(), |index| [first[index], second[index]], call.dtype(In(0)))
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn a_uniform_sample_never_rounds_up_to_the_bound() {
        let case = Case::new("_random_uniform").attr("low", 1 << 23).attr("high", (1 << 23) + 1);
        let out = case.attr("shape", [100]).run().unwrap();
        assert!(out[0].iter().all(|&x| x == f64::from(1 << 23)));
    }

    #[test]
    fn each_distribution_fills_its_own_row() {
        let case = Case::new("_sample_normal").attr("shape", [2]);
        let out = case.input(&[2], &[3.0f32, 5.0]).input(&[2], &[0.0f32; 2]).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [3.0, 3.0, 5.0, 5.0]);
    }
}
