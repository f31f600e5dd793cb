//! `Pooling` over one or two spatial axes that follow the channels.

use remx_nn_spec::{self as spec, PoolType};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, Spec, register};

use super::{have_sizes, is_single_precision, level};
use crate::pooling::{Pooling, Reduction, Span};

register!(|offers| {
    offers.kernel::<Forward>("Pooling");
    offers.kernel::<Backward>("_backward_Pooling");
});

/// For operands that are shaped like the forward pass's `data` and `out`.
fn plan(request: &Request, data: &Spec, out: &Spec) -> Option<(Pooling, Reduction)> {
    let params =
        request.params::<spec::Pooling>().ok().filter(|params| params.validate().is_ok())?;
    let rank = data.shape().len();
    let has_rank =
        (3..=4).contains(&rank) && (params.global_pool || params.kernel.len() + 2 == rank);
    if !is_single_precision(request) || !has_rank || data.size() == 0 {
        return None;
    }
    let spec::PoolingGeometry { planes, lanes, axes: [_, height, width] } =
        params.geometry(data.shape()).ok()?;
    if lanes != 1 || planes.checked_mul(height.output)?.checked_mul(width.output)? != out.size() {
        return None;
    }
    let reduction = match params.pool_type {
        PoolType::Max => Reduction::Max,
        PoolType::Avg | PoolType::Sum => Reduction::Mean,
        PoolType::Lp => return None,
    };
    let spans = [height, width].map(|axis| {
        let divisor =
            |i| if params.pool_type == PoolType::Avg { params.divisor(&axis, i) } else { 1 };
        (0..axis.output).map(|i| Span { covered: axis.covered(i), divisor: divisor(i) }).collect()
    });
    Some((Pooling::new(reduction, [height.input, width.input], spans)?, reduction))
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
