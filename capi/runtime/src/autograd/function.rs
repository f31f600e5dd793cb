//! A step of the tape whose gradient is a callback of the frontend: `autograd.Function`.

use std::sync::Arc;

use remx_abi::{Device, Result, Spec, ensure};

use super::tape::{Origin, Reach, Rule};
use super::{NdArray, Operation, Tracked};
use crate::array::{Array, DeferredError};
use crate::base::mode;

pub trait Function: Send + Sync {
    /// Writes the gradient of each input, from that of each output.
    fn backward(&self, heads: Vec<Array>, gradients: Vec<Array>, is_training: bool) -> Result<()>;
}

pub(crate) struct Callback {
    function: Box<dyn Function>,
    inputs: Vec<Spec>,
    is_training: bool,
    /// Of the forward pass.
    failure: Option<Arc<DeferredError>>,
}

impl Callback {
    /// As with a kernel, a failure waits on the gradients until they are read.
    pub fn run(&self, heads: Vec<Array>, device: Device) -> Result<Vec<Array>> {
        let inherited = self.failure.clone().or_else(|| heads.iter().find_map(DeferredError::of));
        let failure = match inherited {
            Some(failure) => failure,
            None => {
                let heads = heads.into_iter().map(Array::into_private).collect::<Result<_>>()?;
                let zeros = self.inputs.iter().map(|spec| Array::zeros(spec, device));
                let gradients = zeros.collect::<Result<Vec<_>>>()?;
                let call = || self.function.backward(heads, gradients.clone(), self.is_training);
                match mode::unrecorded(self.is_training, call) {
                    Err(error) => DeferredError::new(error),
                    Ok(()) => match gradients.iter().find_map(DeferredError::of) {
                        Some(failure) => failure,
                        None => return Ok(gradients),
                    },
                }
            }
        };
        self.inputs.iter().map(|spec| failure.lost_array(spec, device)).collect()
    }
}

/// Records that `outputs`, which the frontend has computed, came from `inputs`.
pub fn record_function(
    function: Box<dyn Function>,
    inputs: &[&NdArray],
    outputs: &[&NdArray],
) -> Result<()> {
    let is_new = outputs.iter().all(|output| output.reach() < Reach::Gradient);
    ensure!(
        is_new,
        "a Function must return new arrays, not ones that autograd is already recording"
    );
    let tracked = inputs.iter().map(|input| input.tracked()).collect::<Result<Vec<_>>>()?;
    let arrays = outputs.iter().map(|output| output.array()).collect::<Result<Vec<_>>>()?;
    let results = if tracked.iter().any(Tracked::needs_gradient) {
        let callback = Callback {
            function,
            inputs: tracked.iter().map(|input| input.array.spec()).collect(),
            is_training: mode::is_training(),
            failure: arrays.iter().find_map(DeferredError::of),
        };
        let rule = Rule::Callback(Arc::new(callback));
        Operation::new(Origin::Function, rule, &tracked, &arrays).record(arrays)
    } else {
        arrays.into_iter().map(|array| Tracked::from(array).or_constant()).collect()
    };
    outputs.iter().zip(results).for_each(|(output, result)| output.receive(result));
    Ok(())
}
