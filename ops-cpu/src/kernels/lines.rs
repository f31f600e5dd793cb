//! `softmax`, `log_softmax` and `LayerNorm` along the last axis.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, axis_index, register};

use super::{is_single_precision, level};
use crate::lines;

register!(|offers| {
    offers.kernel::<Softmax<false>>("softmax");
    offers.kernel::<Softmax<true>>("log_softmax");
    offers.kernel::<LayerNorm<false>>("LayerNorm");
    offers.kernel::<LayerNorm<true>>("_backward_LayerNorm");
});

/// The length of the data's lines along `axis`, if those are contiguous.
fn line_length(request: &Request, axis: i32) -> Option<usize> {
    let data = request.inputs().first().filter(|data| data.size() > 0)?;
    let axis = axis_index(axis, data.shape().len()).ok()?;
    let [_, length, inner] = spec::split_at_axis(data.shape(), axis);
    (inner == 1 && is_single_precision(request)).then_some(length)
}

struct Softmax<const LOG: bool> {
    length: usize,
    factor: f32,
}

impl<const LOG: bool> Kernel for Softmax<LOG> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params = request.params::<spec::Softmax>().ok().filter(|_| request.inputs().len() == 1);
        Ok(params.and_then(|params| {
            let factor = params.temperature.unwrap_or(1.0).recip() as f32;
            Some(Self { length: line_length(request, params.axis)?, factor })
        }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let data = (call.input_slice(0), self.length);
        lines::softmax(level()?, data, self.factor, LOG, call.output_slice(0));
        Ok(())
    }
}

/// The gradient takes the head gradient, and then the same inputs.
struct LayerNorm<const GRADIENT: bool> {
    eps: f32,
}

impl<const GRADIENT: bool> Kernel for LayerNorm<GRADIENT> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let params = request.params::<spec::LayerNorm>().ok();
        let params = params.filter(|params| {
            !params.statistics.output_mean_var && line_length(request, params.axis).is_some()
        });
        Ok(params.map(|params| Self { eps: params.statistics.eps }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (inputs, level) = ([0, 1, 2].map(|input| call.input_slice(input)), level()?);
        match GRADIENT {
            true => lines::layer_norm_gradient(
                level,
                inputs,
                self.eps,
                [0, 1, 2].map(|i| call.output_slice(i)),
            ),
            false => lines::layer_norm(level, inputs, self.eps, call.output_slice(0)),
        }
        Ok(())
    }
}
