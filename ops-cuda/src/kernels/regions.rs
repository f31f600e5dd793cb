//! `ROIAlign`. Its gradient adds in no fixed order.

use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_vision_spec as spec;

use super::{GpuKernel, Run, offer};
use crate::device::Module;
use crate::routines::totals::{TOTALS, accumulate};
use crate::routines::{instantiate, wide};

register!(|offers| {
    offer::<Align<false>>(offers, "_contrib_ROIAlign");
    offer::<Align<true>>(offers, "_backward__contrib_ROIAlign");
});

/// A thread's time grows with the square of `sample_ratio`, and the CPU's only in proportion.
const MOST_RATIO: i32 = 64;

/// `Align` in `regions.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Sampling {
    images: usize,
    channels: usize,
    sides: [usize; 2],
    bins: [usize; 2],
    ratio: i64,
    is_position_sensitive: usize,
    is_aligned: usize,
    scale: f64,
    fault: usize,
}

struct Align<const BACKWARD: bool> {
    module: &'static Module,
    sampling: Sampling,
    /// The elements of the pooled regions.
    count: usize,
}

impl<const BACKWARD: bool> GpuKernel for Align<BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params: spec::Align = request.params()?;
        let (input, output) = (&request.inputs()[0], &request.outputs()[0]);
        let (data, pooled) = if BACKWARD { (output, input) } else { (input, output) };
        let sampling = Sampling {
            images: data.shape()[0],
            channels: pooled.shape()[1],
            sides: [data.shape()[2], data.shape()[3]],
            bins: [pooled.shape()[2], pooled.shape()[3]],
            ratio: params.sample_ratio.into(),
            is_position_sensitive: params.position_sensitive.into(),
            is_aligned: params.aligned.into(),
            scale: params.grid.spatial_scale.into(),
            fault: 0,
        };
        let (dtype, source) = (data.dtype(), [TOTALS, include_str!("regions.cu")].concat());
        Ok((dtype.is_float() && params.sample_ratio <= MOST_RATIO).then(|| Self {
            module: instantiate(&source, &[("T", dtype), ("Wide", wide(dtype))]),
            sampling,
            count: pooled.size(),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let sampling = Sampling { fault: run.gpu.fault as usize, ..self.sampling };
        // SAFETY: the caller's promise, and the kernels check each region.
        unsafe {
            let launch = |kernel, out: *mut u8| {
                self.module.launch(
                    run.gpu,
                    kernel,
                    Grid::covering(self.count),
                    &[&run.input(0), &run.input(1), &out, &sampling, &self.count],
                )
            };
            match BACKWARD {
                true if !run.call.wants(0) => Ok(()),
                true => accumulate(run.gpu, self.module, run.whole_output(0), |totals| {
                    launch("backward", totals)
                }),
                false => launch("forward", run.output(0)),
            }
        }
    }
}
