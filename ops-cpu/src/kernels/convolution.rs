//! `Convolution` over one or two spatial axes.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::{have_sizes, is_single_precision, level};
use crate::conv::{Axis, Convolution};

register!(|offers| {
    offers.kernel::<Forward>("Convolution");
    offers.kernel::<Backward>("_backward_Convolution");
});

struct Case {
    conv: Convolution,
    /// Of the data, the weight, and the bias if there is one.
    input_sizes: Vec<usize>,
    output_size: usize,
}

impl Case {
    /// `data` is the position of that operand.
    fn new(request: &Request, data: usize) -> Option<Self> {
        let (params, data) =
            (request.params::<spec::Convolution>().ok()?, request.inputs().get(data)?);
        if !is_single_precision(request) || !(3..=4).contains(&data.shape().len()) {
            return None;
        }
        let spec::ConvolutionGeometry { batch, channels, filters, groups, axes } =
            params.geometry(data.shape()).ok()?;
        let [_, height, width] =
            axes.map(|spec::Axis { input, kernel, stride, pad, dilation, .. }| Axis {
                input,
                kernel,
                stride,
                pad,
                dilation,
            });
        let conv = Some(Convolution { batch, channels, filters, groups, height, width })
            .filter(Convolution::is_valid)?;
        let size = |dims: [usize; 4]| dims.into_iter().try_fold(1, usize::checked_mul);
        let mut input_sizes =
            vec![data.size(), size([filters, channels / groups, height.kernel, width.kernel])?];
        input_sizes.extend((!params.no_bias).then_some(filters));
        Some(Self {
            conv,
            input_sizes,
            output_size: size([height.output(), width.output(), batch, filters])?,
        })
    }

    fn has_bias(&self) -> bool {
        self.input_sizes.len() == 3
    }
}

struct Forward(Case);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let fits = |case: &Case| {
            have_sizes(request.inputs(), &case.input_sizes)
                && have_sizes(request.outputs(), &[case.output_size])
        };
        Ok(Case::new(request, 0).filter(fits).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let bias = self.0.has_bias().then(|| call.input_slice(2));
        self.0.conv.forward(
            level()?,
            call.input_slice(0),
            call.input_slice(1),
            bias,
            call.output_slice(0),
        );
        Ok(())
    }
}

struct Backward(Case);

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let fits = |case: &Case| {
            have_sizes(
                request.inputs(),
                &[case.output_size, case.input_sizes[0], case.input_sizes[1]],
            ) && have_sizes(request.outputs(), &case.input_sizes)
        };
        Ok(Case::new(request, 1).filter(fits).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, conv, head) = (level()?, &self.0.conv, call.input_slice(0));
        let bias_grad = (self.0.has_bias() && call.wants(2)).then(|| call.output_slice(2));
        if call.wants(1) {
            conv.weight_gradient(level, head, call.input_slice(1), call.output_slice(1), bias_grad);
        } else if let Some(bias_grad) = bias_grad {
            conv.bias_gradient(level, head, bias_grad);
        }
        // Last, so that the next layer's backward finds it in the cache.
        if call.wants(0) {
            conv.data_gradient(level, head, call.input_slice(2), call.output_slice(0));
        }
        Ok(())
    }
}
