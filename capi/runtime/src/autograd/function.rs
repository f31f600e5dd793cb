//! A step of the tape whose gradient is a callback of the frontend: `autograd.Function`.

use std::sync::Arc;

use remx_abi::{Device, Result, Spec, ensure};

use super::tape::{Origin, Rule};
use super::{Operation, Tracked};
use crate::array::Array;
use crate::engine::Failure;
use crate::handle::NdArray;
use crate::mode;

pub trait Function: Send + Sync {
    /// Writes the gradient of each input, from that of each output.
    fn backward(&self, heads: Vec<Array>, gradients: Vec<Array>, is_training: bool) -> Result<()>;
}

pub(crate) struct Callback {
    function: Box<dyn Function>,
    inputs: Vec<Spec>,
    is_training: bool,
}

impl Callback {
    /// As with a kernel, a failure waits on the gradients until they are read.
    pub fn run(&self, heads: Vec<Array>, device: Device) -> Result<Vec<Array>> {
        let gradients = self
            .inputs
            .iter()
            .map(|spec| Array::zeros(spec, device))
            .collect::<Result<Vec<_>>>()?;
        let call = || self.function.backward(heads.clone(), gradients.clone(), self.is_training);
        let inherited = heads.iter().find_map(Failure::of);
        if let Some(failure) =
            inherited.or_else(|| mode::unrecorded(self.is_training, call).err().map(Failure::new))
        {
            gradients.iter().for_each(|gradient| failure.spoil(gradient));
        }
        Ok(gradients)
    }
}

/// Records that `outputs`, which the frontend has computed, came from `inputs`.
pub fn record_function(
    function: Box<dyn Function>,
    inputs: &[&NdArray],
    outputs: &[&NdArray],
) -> Result<()> {
    let is_new = outputs.iter().all(|output| output.entry().is_none());
    ensure!(
        is_new,
        "a Function must return new arrays, not ones that autograd is already recording"
    );
    let tracked = inputs.iter().map(|input| input.tracked()).collect::<Result<Vec<_>>>()?;
    let arrays = outputs.iter().map(|output| output.array()).collect::<Result<Vec<_>>>()?;
    let specs = tracked.iter().map(|input| input.array.spec()).collect();
    let callback = Callback { function, inputs: specs, is_training: mode::is_training() };
    let rule =
        tracked.iter().any(Tracked::needs_gradient).then(|| Rule::Callback(Arc::new(callback)));
    let results = Operation::new(Origin::Function, rule, &tracked, &arrays).record(arrays);
    outputs.iter().zip(results).for_each(|(output, result)| output.receive(result));
    Ok(())
}
