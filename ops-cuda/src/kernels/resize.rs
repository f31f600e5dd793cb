//! `BilinearResize2D` and `AdaptiveAvgPooling2D`.

use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, offer};
use crate::device::Module;
use crate::routines::{instantiate, wide};

register!(|offers| {
    offer::<Resize<true, false>>(offers, "_contrib_BilinearResize2D");
    offer::<Resize<true, true>>(offers, "_backward__contrib_BilinearResize2D");
    offer::<Resize<false, false>>(offers, "_contrib_AdaptiveAvgPooling2D");
    offer::<Resize<false, true>>(offers, "_backward__contrib_AdaptiveAvgPooling2D");
});

/// As `resize.cu` has it. 0 and 1 are bilinear, with the edges or the corners aligned.
const AVERAGES: usize = 2;

struct Resize<const BILINEAR: bool, const BACKWARD: bool> {
    module: &'static Module,
    /// `Axis` in `resize.cu`, down and across.
    axes: [[usize; 3]; 2],
}

impl<const BILINEAR: bool, const BACKWARD: bool> GpuKernel for Resize<BILINEAR, BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (input, output) = (&request.inputs()[0], &request.outputs()[0]);
        let (old, new) = if BACKWARD { (output, input) } else { (input, output) };
        let kind = match BILINEAR {
            true => request.params::<remx_vision_spec::Resize>()?.align_corners.into(),
            false => AVERAGES,
        };
        let dtype = input.dtype();
        Ok(dtype.is_float().then(|| Self {
            module: instantiate(include_str!("resize.cu"), &[("T", dtype), ("Wide", wide(dtype))]),
            axes: [2, 3].map(|axis| [old.shape()[axis], new.shape()[axis], kind]),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (count, [down, across]) = (run.call.size(Out(0)), &self.axes);
        // SAFETY: the caller's promise.
        unsafe {
            self.module.launch(
                run.gpu,
                if BACKWARD { "backward" } else { "forward" },
                Grid::covering(count),
                &[&run.input(0), &run.output(0), down, across, &count],
            )
        }
    }
}
