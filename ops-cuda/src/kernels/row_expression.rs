//! The kernel of every row expression along one axis.

use remx_sdk::expr::Lines;
use remx_sdk::kernel::Request;
use remx_sdk::{Result, register};

use super::{GpuKernel, Run, offer};
use crate::routines::rows::Rows;

register!(|offers| offer::<Rows>(offers, "_row_expression"));

impl GpuKernel for Rows {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Lines::new(request)
            .and_then(|lines| Self::new(&lines, request.inputs(), request.outputs())))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let inputs: Vec<_> = (0..run.call.input_count()).map(|i| run.input(i)).collect();
        let outputs: Vec<_> = (0..run.call.output_count()).map(|i| run.output(i)).collect();
        // SAFETY: the caller's promise.
        unsafe { self.run(run.gpu, &inputs, &outputs) }
    }
}
