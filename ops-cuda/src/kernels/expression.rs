//! The kernel of every expression operator.

use remx_sdk::kernel::{ANY_EXPRESSION, Request};
use remx_sdk::{Result, Spec, register};

use super::{GpuKernel, Run, offer};
use crate::routines::elementwise::Elementwise;

register!(|offers| offer::<Expression>(offers, ANY_EXPRESSION));

struct Expression {
    routine: Elementwise,
    mutated: Vec<usize>,
}

impl GpuKernel for Expression {
    const IN_PLACE: bool = true;
    const TAKES_EMPTY: bool = true;

    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (inputs, mutated) = (request.inputs(), request.mutated());
        let targets: Vec<&Spec> =
            request.outputs().iter().chain(mutated.iter().map(|&i| &inputs[i])).collect();
        let routine =
            request.formula().and_then(|formula| Elementwise::new(formula, inputs, &targets));
        Ok(routine.map(|routine| Self { routine, mutated: mutated.to_vec() }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let inputs: Vec<_> = (0..run.call.input_count()).map(|i| run.input(i)).collect();
        let outputs = (0..run.call.output_count()).map(|i| run.output(i));
        let targets: Vec<_> = outputs.chain(self.mutated.iter().map(|&i| inputs[i])).collect();
        // SAFETY: the caller's promise.
        unsafe { self.routine.run(run.gpu, &inputs, &targets) }
    }
}
