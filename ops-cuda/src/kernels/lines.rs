//! `softmax`, `log_softmax` and `LayerNorm` along the last axis. Other cases run as compositions.

use remx_nn_spec as spec;
use remx_sdk::kernel::Request;
use remx_sdk::{Result, register};

use super::{GpuKernel, Run, around, offer};
use crate::device::Module;
use crate::routines::{grid_of_lines, instantiate, lanes_for, wide};

register!(|offers| {
    offer::<Softmax<false>>(offers, "softmax");
    offer::<Softmax<true>>(offers, "log_softmax");
    offer::<LayerNorm>(offers, "LayerNorm");
});

struct Lines {
    module: &'static Module,
    count: usize,
    length: usize,
    lanes: usize,
}

impl Lines {
    fn new(request: &Request, axis: i32) -> Result<Option<Self>> {
        let data = &request.inputs()[0];
        let ([count, length, inner], dtype) = (around(data.shape(), Some(axis))?, data.dtype());
        Ok((inner == 1 && request.outputs() == std::slice::from_ref(data)).then(|| Self {
            module: instantiate(include_str!("lines.cu"), &[("T", dtype), ("Wide", wide(dtype))]),
            count,
            length,
            lanes: lanes_for(length),
        }))
    }
}

/// With what the data is multiplied by.
struct Softmax<const LOG: bool>(Lines, f64);

impl<const LOG: bool> GpuKernel for Softmax<LOG> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params: spec::Softmax = request.params()?;
        let lines = Lines::new(request, params.axis)?.filter(|_| request.inputs().len() == 1);
        Ok(lines.map(|lines| Self(lines, params.temperature.unwrap_or(1.0).recip())))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let Self(Lines { module, count, length, lanes }, factor) = *self;
        let (data, out, grid) = (run.input(0), run.output(0), grid_of_lines(count, lanes));
        // SAFETY: the caller's promise.
        unsafe {
            module.launch(
                run.gpu,
                "softmax",
                grid,
                &[&data, &out, &count, &length, &(lanes as i32), &factor, &i32::from(LOG)],
            )
        }
    }
}

/// With what is added to the variance.
struct LayerNorm(Lines, f64);

impl GpuKernel for LayerNorm {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params: spec::LayerNorm = request.params()?;
        Ok(Lines::new(request, params.axis)?.map(|lines| Self(lines, params.statistics.eps.into())))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let Self(Lines { module, count, length, lanes }, eps) = *self;
        let ([data, gamma, beta], out, grid) =
            ([0, 1, 2].map(|i| run.input(i)), run.output(0), grid_of_lines(count, lanes));
        // SAFETY: the caller's promise.
        unsafe {
            module.launch(
                run.gpu,
                "layer_norm",
                grid,
                &[&data, &gamma, &beta, &out, &count, &length, &(lanes as i32), &eps],
            )
        }
    }
}
