//! `Pooling` over the spatial axes that follow the channels.

use remx_nn_spec::{self as spec, PoolType};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, Spec, register, scratch};

use super::{have_sizes, is_single_precision, level};
use crate::pooling::{Pooling, Reduction, Slices, Span};
use crate::scratch::Scratch;

register!(|offers| {
    offers.kernel::<Forward>("Pooling");
    offers.kernel::<Backward>("_backward_Pooling");
});

/// The windows of a pooling of images, and the height and width that they slide over.
pub fn windows(
    params: &spec::Pooling,
    data: &[usize],
) -> Option<(Reduction, [usize; 2], [Vec<Span>; 2])> {
    let (reduction, [_, height, width], [_, down, across]) =
        windows_of_volumes(params, data).filter(|_| data.len() <= 4)?;
    Some((reduction, [height, width], [down, across]))
}

/// As [`windows`], with the depth first.
fn windows_of_volumes(
    params: &spec::Pooling,
    data: &[usize],
) -> Option<(Reduction, [usize; 3], [Vec<Span>; 3])> {
    let has_rank = (3..=5).contains(&data.len())
        && (params.global_pool || params.kernel.len() + 2 == data.len());
    if params.validate().is_err() || !has_rank || data.contains(&0) {
        return None;
    }
    let spec::PoolingGeometry { lanes: 1, axes, .. } = params.geometry(data).ok()? else {
        return None;
    };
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
    Some((reduction, axes.map(|axis| axis.input), spans))
}

struct Plan {
    images: Pooling,
    reads_data: bool,
    /// For volumes, with the number of values that the pooling of their slices gives.
    depth: Option<(Slices, usize)>,
}

impl Plan {
    /// For operands that are shaped like the forward pass's `data` and `out`.
    fn new(request: &Request, data: &Spec, out: &Spec) -> Option<Self> {
        let params = request.params().ok().filter(|_| is_single_precision(request))?;
        let (reduction, [depth, height, width], [spans, down, across]) =
            windows_of_volumes(&params, data.shape())?;
        let (planes, len) = (data.size() / (height * width), down.len().checked_mul(across.len())?);
        let between = planes.checked_mul(len)?;
        if (between / depth).checked_mul(spans.len())? != out.size()
            || spans.iter().any(|span| span.covered.is_empty())
        {
            return None;
        }
        let slices = Slices { reduction, depth, len, spans };
        Some(Self {
            images: Pooling::new(reduction, [height, width], [down, across])?,
            reads_data: reduction == Reduction::Max,
            depth: (data.shape().len() == 5).then_some((slices, between)),
        })
    }
}

struct Forward(Plan);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let ([data], [out]) = (request.inputs(), request.outputs()) else { return Ok(None) };
        Ok(Plan::new(request, data, out).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, data, out) = (level()?, call.input_slice(0), call.output_slice(0));
        if let Some((slices, between)) = &self.0.depth {
            let mut between = Scratch::new(*between);
            self.0.images.forward(level, data, &mut between);
            slices.forward(level, &between, out);
        } else {
            self.0.images.forward(level, data, out);
        }
        Ok(())
    }
}

struct Backward(Plan);

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let ([head, rest @ ..], [grad]) = (request.inputs(), request.outputs()) else {
            return Ok(None);
        };
        let has_data = |plan: &Plan| !plan.reads_data || have_sizes(rest, &[grad.size()]);
        Ok(Plan::new(request, grad, head).filter(has_data).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, Plan { images, reads_data, depth }) = (level()?, &self.0);
        let data = if *reads_data { call.input_slice(1) } else { &[] };
        let (head, grad) = (call.input_slice(0), call.output_slice(0));
        if let Some((slices, between)) = depth {
            let mut between_grad = Scratch::new(*between);
            let mut between = Scratch::new(if *reads_data { *between } else { 0 });
            if *reads_data {
                images.forward(level, data, &mut between);
            }
            slices.backward(level, head, &between, &mut between_grad);
            images.backward(level, &between_grad, data, grad);
        } else {
            images.backward(level, head, data, grad);
        }
        Ok(())
    }
}
