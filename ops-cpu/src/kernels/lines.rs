//! `softmax`, `log_softmax`, `LayerNorm` and their gradients along the last axis.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, DType, Element, Port, Result, Spec, axis_index, register};

use super::level;
use crate::lines;
use crate::scratch::Scratch;

/// A row expression is faster on shorter lines, which it puts side by side in a vector.
const SHORTEST_SOFTMAX: usize = 8;

register!(|offers| {
    offers.kernel::<Softmax<false>>("softmax");
    offers.kernel::<Softmax<true>>("log_softmax");
    offers.kernel::<SoftmaxGradient>("_softmax_gradient");
    offers.kernel::<LayerNorm<false>>("LayerNorm");
    offers.kernel::<LayerNorm<true>>("_backward_LayerNorm");
});

/// The length of the data's lines along `axis`, if those are contiguous.
fn line_length(request: &Request, axis: i32) -> Option<usize> {
    let data = request.inputs().first().filter(|data| data.size() > 0)?;
    let axis = axis_index(axis, data.shape().len()).ok()?;
    let [_, length, inner] = spec::split_at_axis(data.shape(), axis);
    (inner == 1).then_some(length)
}

/// The [`line_length`], if a softmax's kernel suits. Its lengths may have any type.
fn softmax_length(request: &Request, axis: i32) -> Option<usize> {
    let is_single = |spec: &Spec| [DType::F32, DType::F16, DType::BF16].contains(&spec.dtype());
    let suits = request.inputs().iter().take(1).chain(request.outputs()).all(is_single);
    line_length(request, axis).filter(|&length| suits && length >= SHORTEST_SOFTMAX)
}

struct Softmax<const LOG: bool>(lines::Softmax);

impl<const LOG: bool> Kernel for Softmax<LOG> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(request.params::<spec::Softmax>().ok().and_then(|params| {
            let length = softmax_length(request, params.axis)?;
            let factor = params.temperature.unwrap_or(1.0).recip() as f32;
            Some(Self(lines::Softmax { length, factor, is_log: LOG }))
        }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let lengths = (call.input_count() > 1).then(|| {
            let (given, mut lengths) =
                (call.raw(Port::In(1)), Scratch::new(call.size(Port::In(1))));
            // SAFETY: the input has that many elements of its type.
            unsafe { f32::load(given.dtype, given.data, &mut lengths) };
            lengths
        });
        self.0.run(level()?, call.input_slice(0), lengths.as_deref(), call.output_slice(0));
        Ok(())
    }
}

struct SoftmaxGradient {
    length: usize,
    factor: f32,
}

impl Kernel for SoftmaxGradient {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(request.params::<spec::SoftmaxGradient>().ok().and_then(|params| {
            let length = softmax_length(request, params.axis)?;
            Some(Self { length, factor: params.factor as f32 })
        }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let operands = [0, 1].map(|input| call.input_slice(input));
        lines::softmax_gradient(level()?, operands, self.length, self.factor, call.output_slice(0));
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
        let is_double = request.inputs().iter().all(|input| input.dtype() == DType::F64);
        let params = params.filter(|params| {
            !params.statistics.output_mean_var
                && (super::is_single_precision(request) || is_double && !GRADIENT)
                && line_length(request, params.axis).is_some()
        });
        Ok(params.map(|params| Self { eps: params.statistics.eps }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        if call.dtype(Port::In(0)) == DType::F64 {
            let inputs = [0, 1, 2].map(|input| call.input_slice(input));
            lines::layer_norm_f64(level()?, inputs, self.eps.into(), call.output_slice(0));
            return Ok(());
        }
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
