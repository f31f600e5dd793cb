//! A function that returns its results. To the host it is a composition that reads data, and ends with a
//! call that copies the results and has the function's gradient.

use remx_abi::{Device, Frame, KernelCall, Result, Spec, Tensor, TensorFlags, error};

use super::rules::Leaders;
use super::{COUNT, Function, Operands, Typed, backward, gradient, is_flat, kernel_provides};
use crate::operator::Provides;
use crate::params::{Attrs, ParamInfo};
use crate::{
    Backward, Call, Definition, Forward, Operator, Params, Port, Shapes, Signature, Types, Value,
    op, scratch,
};

fn name(forward: &str) -> String {
    format!("_results_of_{forward}")
}

pub(super) fn definition(forward: &str) -> Definition {
    Definition::new(name(forward).leak()).inputs(["operands[]"]).count("__inputs__").internal()
}

pub(super) fn compose<F: Function>(typed: &Typed<F>, forward: &Forward) -> Result<Vec<Value>> {
    let specs: Vec<Spec> = forward.inputs().iter().map(|input| input.spec()).collect();
    let mut copies: Vec<Vec<u64>> = Vec::new();
    for (input, spec) in forward.inputs().iter().zip(&specs) {
        let mut words = scratch::filled(0, spec.bytes().div_ceil(8));
        // SAFETY: the words have that many bytes.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), spec.bytes()) };
        input.array()?.on_cpu()?.read_bytes(bytes)?;
        copies.push(words);
    }
    let (device, flags) = (Device::CPU, TensorFlags::NONE);
    let tensors: Vec<Tensor> = (specs.iter().zip(&mut copies))
        .map(|(spec, words)| {
            let (data, shape) = (words.as_mut_ptr().cast(), spec.shape().into());
            Tensor { data, shape, dtype: spec.dtype(), device, flags }
        })
        .collect();
    let (inputs, outputs, frame) = (tensors[..].into(), [][..].into(), Frame(std::ptr::null()));
    let raw = KernelCall { inputs, outputs, mode: forward.mode, random_key: [0; 2], frame };
    // SAFETY: each tensor is a copy of its own.
    let call = unsafe { Call::new(&raw) };
    let operands = Operands::of_forward(&typed.function, &call);
    typed.function.run(&operands)?;

    let leaders = Leaders::new(&typed.function, specs.len(), |port| Some(call.dtype(port)));
    let mut results = Vec::new();
    for (deliver, output) in operands.results.take().into_iter().zip(F::OUTPUTS) {
        let dtype = leaders.of(output).ok_or_else(|| error!("{} has no type", output.name))?;
        let value = Value::from_array(&deliver(dtype)?);
        results.push(if value.shape().is_empty() && !forward.is_numpy() {
            value.reshape(&[1])
        } else {
            value
        });
    }
    if is_flat::<F>() {
        return Ok(results);
    }
    let attrs = typed.attrs.iter().filter(|(key, _)| key != COUNT);
    let call =
        attrs.fold(op(&name(typed.name)), |call, (key, value)| call.attr(key, value.as_str()));
    let call = results.iter().fold(call, |call, &result| call.output_like(result));
    Ok(call.call_all(forward.inputs().iter().copied().chain(results)))
}

/// Takes the function's inputs and its results, and gives the results.
pub(super) struct Attached<F>(F);

impl<F: Function> Params for Attached<F> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        F::parse(attrs).map(Self)
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

impl<F: Function> Operator for Attached<F> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_outputs(F::OUTPUTS.iter().map(|output| output.name));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let first = call.input_count() - F::OUTPUTS.len();
        (0..F::OUTPUTS.len())
            .try_for_each(|output| call.copy(Port::In(first + output), Port::Out(output)))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        gradient(&self.0, g, g.inputs().len() - F::OUTPUTS.len())
    }

    fn backward(&self, call: &Call) -> Result<()> {
        backward(&self.0, call, call.output_count() - F::OUTPUTS.len())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        self.0.backward_gradient(g)
    }

    fn provides(&self) -> Provides {
        kernel_provides::<F>()
    }

    fn has_backward() -> bool {
        !F::BACKWARD.is_empty()
    }
}
