//! `Pooling` over one or two spatial axes that follow the channels.

use remx_nn_spec::{self as spec, PoolType};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, Spec, register, scratch};

use super::{have_sizes, is_single_precision, level};
use crate::pooling::{Pooling, Reduction, Span};

register!(|offers| {
    offers.kernel::<Forward>("Pooling");
    offers.kernel::<Backward>("_backward_Pooling");
});

/// The windows of a pooling of `data`, and the height and width that they slide over.
pub fn windows(
    params: &spec::Pooling,
    data: &[usize],
) -> Option<(Reduction, [usize; 2], [Vec<Span>; 2])> {
    let has_rank = (3..=4).contains(&data.len())
        && (params.global_pool || params.kernel.len() + 2 == data.len());
    if params.validate().is_err() || !has_rank || data.contains(&0) {
        return None;
    }
    let spec::PoolingGeometry { lanes: 1, axes: [_, height, width], .. } =
        params.geometry(data).ok()?
    else {
        return None;
    };
    let reduction = match params.pool_type {
        PoolType::Max => Reduction::Max,
        PoolType::Avg | PoolType::Sum => Reduction::Mean,
        PoolType::Lp => return None,
    };
    let spans = [height, width].map(|axis| {
        let divisor =
            |i| if params.pool_type == PoolType::Avg { params.divisor(&axis, i) } else { 1 };
        let span = |i| Span { covered: axis.covered(i), divisor: divisor(i) };
        scratch::collect((0..axis.output).map(span))
    });
    Some((reduction, [height.input, width.input], spans))
}

/// For operands that are shaped like the forward pass's `data` and `out`.
fn plan(request: &Request, data: &Spec, out: &Spec) -> Option<(Pooling, Reduction)> {
    let params = request.params().ok().filter(|_| is_single_precision(request))?;
    let (reduction, size, spans) = windows(&params, data.shape())?;
    let planes = data.size() / (size[0] * size[1]);
    if planes.checked_mul(spans[0].len())?.checked_mul(spans[1].len())? != out.size() {
        return None;
    }
    Some((Pooling::new(reduction, size, spans)?, reduction))
}

struct Forward(Pooling);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let ([data], [out]) = (request.inputs(), request.outputs()) else { return Ok(None) };
        Ok(plan(request, data, out).map(|(pooling, _)| Self(pooling)))
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.0.forward(level()?, call.input_slice(0), call.output_slice(0));
        Ok(())
    }
}

struct Backward {
    pooling: Pooling,
    reads_data: bool,
}

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let ([head, rest @ ..], [grad]) = (request.inputs(), request.outputs()) else {
            return Ok(None);
        };
        let kernel = plan(request, grad, head)
            .map(|(pooling, reduction)| Self { pooling, reads_data: reduction == Reduction::Max });
        Ok(kernel.filter(|kernel| !kernel.reads_data || have_sizes(rest, &[grad.size()])))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let data = if self.reads_data { call.input_slice(1) } else { &[] };
        self.pooling.backward(level()?, call.input_slice(0), data, call.output_slice(0));
        Ok(())
    }
}
