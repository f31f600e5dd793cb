//! A forward pass that has been recorded, and its backward pass.

use std::collections::BTreeMap;

use crate::error::ensure;
use crate::mode::Mode;
use crate::sys::call;
use crate::tensor::{handles, to_tensors};
use crate::{Input, Result, Tensor};

/// The code of `grad_req="write"`.
const WRITE: u32 = 1;

pub(crate) enum Variable {
    Input(Tensor),
    Param(String, Tensor),
    /// Running statistics, which have no gradient.
    State(Tensor),
}

/// What [`Recording::backward`] gives.
#[derive(Clone, Debug, Default)]
pub struct Gradients {
    /// One for each input, in its shape and type. That of an integer input is zero.
    pub inputs: Vec<Tensor>,
    /// One for each of a model's parameters, but none for its running statistics.
    pub params: BTreeMap<String, Tensor>,
}

/// A forward pass, with all that its gradients need.
pub struct Recording {
    outputs: Vec<Tensor>,
    /// The outputs under the handles that the tape knows, which nobody else is given.
    heads: Vec<Tensor>,
    gradients: Gradients,
    mode: Mode,
}

impl Recording {
    pub(crate) fn new(
        variables: Vec<Variable>,
        mode: Mode,
        forward: impl FnOnce(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let (mut operands, mut gradients) = (Vec::new(), Gradients::default());
        for variable in variables {
            operands.push(match variable {
                Variable::Input(value) => {
                    let (leaf, gradient) = leaf(&value)?;
                    gradients.inputs.push(gradient);
                    leaf
                }
                Variable::Param(name, value) => {
                    let (leaf, gradient) = leaf(&value)?;
                    gradients.params.insert(name, gradient);
                    leaf
                }
                Variable::State(value) => value.detached()?,
            });
        }
        let heads = Mode { is_recording: true, ..mode }.during(|| forward(&operands))?;
        let outputs = heads.iter().map(Tensor::detached).collect::<Result<_>>()?;
        Ok(Self { outputs, heads, gradients, mode })
    }

    pub fn outputs(&self) -> &[Tensor] {
        &self.outputs
    }

    /// Takes a gradient for each output. With none, it differentiates the sum of all their elements.
    pub fn backward(self, output_gradients: &[&dyn Input]) -> Result<Gradients> {
        let (count, given) = (self.heads.len(), output_gradients.len());
        ensure!([0, count].contains(&given), "there are {count} outputs, but {given} gradients");
        let seeds = match given {
            0 => self.heads.iter().map(|head| head.filled_like(1)).collect(),
            _ => to_tensors(output_gradients),
        }?;
        for (index, (head, seed)) in self.heads.iter().zip(&seeds).enumerate() {
            let fits = (head.shape(), head.dtype()) == (seed.shape(), seed.dtype());
            ensure!(fits, "output {index} is {head:?}, but its gradient is {seed:?}");
        }
        let (heads, seeds) = (handles(&self.heads), handles(&seeds));
        // SAFETY: both lists have that many arrays.
        self.mode.during(|| unsafe {
            call!(MXAutogradBackward(count as u32, heads.as_ptr(), seeds.as_ptr(), 0))
        })?;
        for gradient in self.gradients.inputs.iter().chain(self.gradients.params.values()) {
            // SAFETY: it takes an array, and gives the error of the kernel that wrote it.
            unsafe { call!(MXNDArrayWaitToRead(gradient.raw())) }?;
        }
        Ok(self.gradients)
    }
}

/// A handle of its own for one recording, so that threads share no gradient, and that gradient.
fn leaf(value: &Tensor) -> Result<(Tensor, Tensor)> {
    let (leaf, gradient) = (value.detached()?, value.filled_like(0)?);
    if value.is_float() {
        // SAFETY: each list has one item.
        unsafe { call!(MXAutogradMarkVariables(1, &leaf.raw(), &WRITE, &gradient.raw())) }?;
    }
    Ok((leaf, gradient))
}
