//! `Convolution` over one or two spatial axes, with the channels second.

use std::ops::Deref;

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::{have_sizes, is_single_precision, level};
use crate::conv::{Axis, Convolution};
use crate::simd::Level;

register!(|offers| {
    offers.kernel::<Forward>("Convolution");
    offers.kernel::<Backward>("_backward_Convolution");
});

pub struct Case {
    pub conv: Convolution,
    /// Of the data, the weight, and the bias if there is one.
    pub input_sizes: Vec<usize>,
    pub output_size: usize,
}

impl Case {
    /// `data` is the position of that operand.
    fn new(request: &Request, data: usize) -> Option<Self> {
        let params = request.params::<spec::Convolution>().ok()?;
        let geometry = match image_shape(request, data) {
            Some(shape) => params.geometry(shape).ok()?,
            None => as_image(params.geometry(volume_shape(request, data)?).ok()?)?,
        };
        Self::from_geometry(geometry, !params.no_bias, false)
    }

    /// The data of a `transposed` convolution is the output of the one in `geometry`.
    pub fn from_geometry(
        geometry: spec::ConvolutionGeometry,
        has_bias: bool,
        transposed: bool,
    ) -> Option<Self> {
        let spec::ConvolutionGeometry { batch, channels, filters, groups, axes } = geometry;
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
        let mut sides = [
            [height.input, width.input, batch, channels],
            [height.output(), width.output(), batch, filters],
        ];
        sides.rotate_left(transposed.into());
        let [data, output] = sides;
        let mut input_sizes =
            vec![size(data)?, size([filters, channels / groups, height.kernel, width.kernel])?];
        input_sizes.extend(has_bias.then_some(output[3]));
        Some(Self { conv, input_sizes, output_size: size(output)? })
    }

    pub fn has_bias(&self) -> bool {
        self.input_sizes.len() == 3
    }

    pub fn fits_forward(&self, request: &Request) -> bool {
        have_sizes(request.inputs(), &self.input_sizes)
            && have_sizes(request.outputs(), &[self.output_size])
    }

    pub fn fits_backward(&self, request: &Request) -> bool {
        have_sizes(request.inputs(), &[self.output_size, self.input_sizes[0], self.input_sizes[1]])
            && have_sizes(request.outputs(), &self.input_sizes)
    }

    /// The call has the weight, and takes its gradient and that of the bias.
    pub fn backward<D: Deref<Target = [f32]>>(
        &self,
        level: Level,
        call: &Call,
        head: &[f32],
        data: impl FnOnce() -> D,
        data_grad: Option<&mut [f32]>,
    ) {
        let bias_grad = (self.has_bias() && call.wants(2)).then(|| call.output_slice(2));
        if call.wants(1) {
            self.conv.weight_gradient(level, head, &data(), call.output_slice(1), bias_grad);
        } else if let Some(bias_grad) = bias_grad {
            self.conv.bias_gradient(level, head, bias_grad);
        }
        // Last, so that the next layer's backward finds it in the cache.
        if let Some(data_grad) = data_grad {
            self.conv.data_gradient(level, head, call.input_slice(2), data_grad);
        }
    }
}

/// The shape of an operand, if it has one or two spatial axes and the call's types suit.
pub fn image_shape<'a>(request: &'a Request, operand: usize) -> Option<&'a [usize]> {
    let shape = request.inputs().get(operand)?.shape();
    (is_single_precision(request) && (3..=4).contains(&shape.len())).then_some(shape)
}

/// As [`image_shape`], with three spatial axes. None of them is empty.
pub fn volume_shape<'a>(request: &'a Request, operand: usize) -> Option<&'a [usize]> {
    let shape = request.inputs().get(operand)?.shape();
    (is_single_precision(request) && shape.len() == 5 && !shape.contains(&0)).then_some(shape)
}

/// A volume is an image with a row for each slice, if the kernel extends in depth alone.
pub fn as_image(geometry: spec::ConvolutionGeometry) -> Option<spec::ConvolutionGeometry> {
    let [depth, height, width] = geometry.axes;
    let is_pointwise = |axis: spec::Axis| (axis.kernel, axis.stride, axis.pad) == (1, 1, 0);
    let (input, unit) = (height.input * width.input, spec::Axis::UNIT);
    let axes = [unit, depth, spec::Axis { input, output: input, ..unit }];
    (is_pointwise(height) && is_pointwise(width))
        .then_some(spec::ConvolutionGeometry { axes, ..geometry })
}

struct Forward(Case);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Case::new(request, 0).filter(|case| case.fits_forward(request)).map(Self))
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
        Ok(Case::new(request, 1).filter(|case| case.fits_backward(request)).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (head, data_grad) = (call.input_slice(0), call.wants(0).then(|| call.output_slice(0)));
        self.0.backward(level()?, call, head, || call.input_slice(1), data_grad);
        Ok(())
    }
}
