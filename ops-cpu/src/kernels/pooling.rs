//! `Pooling` and its gradient, in any layout.

use remx_nn_spec::{self as spec, PoolType};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register, scratch};

use super::{have_sizes, is_single_precision, level};
use crate::pooling::{Pooling, Reduction, Span};

register!(|offers| {
    offers.kernel::<PoolingKernel<false>>("Pooling");
    offers.kernel::<PoolingKernel<true>>("_backward_Pooling");
});

/// The windows over data of this shape, and the channels that each pixel has side by side.
pub fn windows(params: &spec::Pooling, data: &[usize]) -> Option<(Pooling, usize)> {
    let has_rank = (3..=5).contains(&data.len())
        && (params.global_pool || params.kernel.len() + 2 == data.len());
    if params.validate().is_err() || !has_rank || data.contains(&0) {
        return None;
    }
    let spec::PoolingGeometry { lanes, axes, .. } = params.geometry(data).ok()?;
    let reduction = match params.pool_type {
        PoolType::Max => Reduction::Max,
        PoolType::Avg | PoolType::Sum => Reduction::Mean,
        PoolType::Lp => return None,
    };
    let spans = axes.map(|axis| {
        let divisor =
            |i| if params.pool_type == PoolType::Avg { params.divisor(&axis, i) } else { 1 };
        let span = |i| Span { covered: axis.covered(i), divisor: divisor(i) };
        scratch::collect((0..axis.output).map(span))
    });
    Some((Pooling::new(reduction, axes.map(|axis| axis.input), spans), lanes))
}

struct PoolingKernel<const IS_GRADIENT: bool> {
    pooling: Pooling,
    channels: usize,
}

impl<const IS_GRADIENT: bool> PoolingKernel<IS_GRADIENT> {
    fn new(request: &Request) -> Option<Self> {
        let ([first, rest @ ..], [result]) = (request.inputs(), request.outputs()) else {
            return None;
        };
        let (data, out) = if IS_GRADIENT { (result, first) } else { (first, result) };
        let params = request.params().ok().filter(|_| is_single_precision(request))?;
        let (pooling, channels) = windows(&params, data.shape())?;
        let [input, output] = pooling.plane_lens();
        let reads_data = IS_GRADIENT && pooling.reduction == Reduction::Max;
        let fits = (data.size() / input).checked_mul(output)? == out.size()
            && (!reads_data || have_sizes(rest, &[data.size()]));
        fits.then_some(Self { pooling, channels })
    }
}

impl<const IS_GRADIENT: bool> Kernel for PoolingKernel<IS_GRADIENT> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Self::new(request))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, Self { pooling, channels }) = (level()?, self);
        let (first, out) = (call.input_slice::<f32>(0), call.output_slice(0));
        let data = if IS_GRADIENT && pooling.reduction == Reduction::Max {
            call.input_slice(1)
        } else {
            &[]
        };
        match (IS_GRADIENT, *channels) {
            (false, 1) => pooling.forward_planes(level, first, out),
            (false, channels) => pooling.forward(level, first, channels, out),
            (true, 1) => pooling.gradient_planes(level, [first, data], out),
            (true, channels) => pooling.gradient(level, [first, data], channels, out),
        }
        Ok(())
    }
}
