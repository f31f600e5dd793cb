//! `Convolution`, `Deconvolution` and their gradients.
//!
//! A deconvolution is a convolution whose forward pass and data gradient have changed places.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Params, Port, Result, register};

use super::volumes::Volumes;
use super::{have_sizes, is_single_precision, level};
use crate::batch_norm::channel_sums;
use crate::convolution::{
    Axis, Convolution, Epilogue, Filters, Layout, Method, Operands, Weights, pointwise,
};
use crate::formula_epilogue::FormulaEpilogue;

register!(|offers| {
    offers.kernel::<ConvolutionKernel<spec::Convolution, false>>("Convolution");
    offers.kernel::<ConvolutionKernel<spec::Convolution, true>>("_backward_Convolution");
    offers.kernel::<ConvolutionKernel<spec::Deconvolution, false>>("Deconvolution");
    offers.kernel::<ConvolutionKernel<spec::Deconvolution, true>>("_backward_Deconvolution");
});

/// The convolution along the height and the width, unless some operand is empty or too large.
pub fn of_images(geometry: spec::ConvolutionGeometry) -> Option<Convolution> {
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
    let fits = |size: [usize; 3], channels: usize| {
        size.into_iter().try_fold(channels, usize::checked_mul).is_some_and(|len| len > 0)
    };
    (fits(conv.input_size(), channels) && fits(conv.output_size(), filters)).then_some(conv)
}

/// One `input`, as the host keeps it packed.
pub fn kept_weights<'a>(
    call: &'a Call,
    input: usize,
    preferred: Method,
    conv: &Convolution,
) -> Result<&'a Weights> {
    let (level, key) = (level()?, (preferred, conv.groups, call.shape(Port::In(input))));
    call.derived(input, key, || {
        Weights::new(level, preferred, conv, Filters::new(call.input_slice(input)))
    })
}

/// The parameters of `Convolution` or of `Deconvolution`.
pub trait Convolves: Params + Send + Sync + 'static {
    const IS_TRANSPOSED: bool;

    fn has_bias(&self) -> bool;

    fn geometry(&self, data: &[usize]) -> Result<spec::ConvolutionGeometry>;
}

macro_rules! convolves {
    ($($params:ty: $is_transposed:literal),*) => {$(
        impl Convolves for $params {
            const IS_TRANSPOSED: bool = $is_transposed;

            fn has_bias(&self) -> bool {
                !self.no_bias
            }

            fn geometry(&self, data: &[usize]) -> Result<spec::ConvolutionGeometry> {
                <$params>::geometry(self, data)
            }
        }
    )*};
}

convolves!(spec::Convolution: false, spec::Deconvolution: true);

/// A call of one of the four operators.
pub struct Case {
    conv: Convolution,
    /// The call's data is the output of `conv`.
    is_transposed: bool,
    has_bias: bool,
    layout: Layout,
    volumes: Option<Volumes>,
}

impl Case {
    /// `data` is the shape in NCHW, whatever the layout.
    pub fn new<P: Convolves>(params: &P, data: &[usize], layout: Layout) -> Option<Self> {
        let takes_volumes = !P::IS_TRANSPOSED && layout == Layout::Nchw;
        let (geometry, volumes) = match data.len() {
            _ if data.contains(&0) => return None,
            3 | 4 => (params.geometry(data).ok()?, None),
            5 if takes_volumes => Volumes::as_images(params.geometry(data).ok()?)?,
            _ => return None,
        };
        let (conv, has_bias) = (of_images(geometry)?, params.has_bias());
        Some(Self { conv, is_transposed: P::IS_TRANSPOSED, has_bias, layout, volumes })
    }

    /// Of the data, the weight, the bias and the output.
    fn sizes(&self) -> [usize; 4] {
        let Convolution { batch, channels, filters, .. } = self.conv;
        let weight = filters * self.conv.group_channels() * self.conv.taps();
        let stacked = batch * channels * self.conv.input_plane();
        let data = self.volumes.as_ref().map_or(stacked, |volumes| volumes.data_len(&self.conv));
        let out = batch * filters * self.conv.output_plane();
        if self.is_transposed {
            [out, weight, channels, data]
        } else {
            [data, weight, filters, out]
        }
    }

    /// NHWC images are for a deconvolution alone, and only they may have a formula.
    pub fn forward(&self, call: &Call, formula: Option<&FormulaEpilogue>) -> Result<()> {
        let (level, Self { conv, layout, .. }) = (level()?, self);
        let ([data, weight], out) = ([0, 1].map(|i| call.input_slice(i)), call.output_slice(0));
        let bias = self.has_bias.then(|| call.input_slice(2));
        let epilogue = Epilogue { shift: bias, formula, ..Epilogue::NOTHING };
        match &self.volumes {
            Some(volumes) => volumes.forward(level, conv, [data, weight], epilogue, out),
            None if self.is_transposed => {
                conv.data_gradient(level, *layout, [data, weight], epilogue, out)
            }
            None if pointwise::suits(level, conv) => {
                pointwise::run(level, conv, [data, weight], bias, out)
            }
            None if call.is_training() => {
                conv.forward(level, *layout, [data, weight], epilogue, out)
            }
            None => {
                // Weights that have just been computed may never come again, so they are kept from
                // their second use on. The method is the same, and so is the rounding.
                let (method, filters) = (Method::best(level, conv), Filters::new(weight));
                let is_known = call.derived(1, (), AtomicBool::default)?;
                let weights = match is_known.swap(true, Ordering::Relaxed) {
                    true => kept_weights(call, 1, method, conv)?,
                    false => &Weights::for_one_call(level, method, conv, filters),
                };
                Operands { conv: *conv, data, filters, weights, epilogue }.run(level, *layout, out)
            }
        }
        Ok(())
    }

    pub fn gradient(&self, call: &Call) -> Result<()> {
        let (level, Self { conv, layout, .. }) = (level()?, self);
        let [head, data, weight] = [0, 1, 2].map(|i| call.input_slice(i));
        let wanted = |output| call.wants(output).then(|| call.output_slice(output));
        let mut bias_grad = self.has_bias.then(|| wanted(2)).flatten();
        if let Some(bias_grad) = bias_grad.take_if(|_| self.is_transposed || !call.wants(1)) {
            let (batch, channels) = (call.shape(Port::In(0))[0], bias_grad.len());
            let inner = if *layout == Layout::Nhwc { 1 } else { head.len() / (batch * channels) };
            channel_sums(
                level,
                [head.len() / (channels * inner), channels, inner],
                head,
                bias_grad,
            );
        }
        if let Some(volumes) = &self.volumes {
            volumes.gradient(level, conv, [head, data, weight], [wanted(0), wanted(1), bias_grad]);
            return Ok(());
        }
        if let Some(out) = wanted(1) {
            let operands = if self.is_transposed { [data, head] } else { [head, data] };
            conv.weight_gradient(level, *layout, operands, out, bias_grad);
        }
        // Last, so that the next layer's gradient finds it in the cache.
        match wanted(0) {
            Some(out) if self.is_transposed => {
                conv.forward(level, *layout, [head, weight], Epilogue::NOTHING, out)
            }
            Some(out) => conv.data_gradient(level, *layout, [head, weight], Epilogue::NOTHING, out),
            None => (),
        }
        Ok(())
    }
}

struct ConvolutionKernel<P, const IS_GRADIENT: bool>(Case, PhantomData<P>);

impl<P: Convolves, const IS_GRADIENT: bool> Kernel for ConvolutionKernel<P, IS_GRADIENT> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let fits = |case: &Case| {
            let sizes @ [data, weight, _, out] = case.sizes();
            let given = &sizes[..2 + usize::from(case.has_bias)];
            let [inputs, outputs] =
                if IS_GRADIENT { [&[out, data, weight], given] } else { [given, &[out]] };
            have_sizes(request.inputs(), inputs) && have_sizes(request.outputs(), outputs)
        };
        let data =
            request.inputs().get(usize::from(IS_GRADIENT)).filter(|_| is_single_precision(request));
        let case = data
            .and_then(|data| Case::new(&request.params::<P>().ok()?, data.shape(), Layout::Nchw));
        Ok(case.filter(fits).map(|case| Self(case, PhantomData)))
    }

    fn run(&self, call: &Call) -> Result<()> {
        if IS_GRADIENT { self.0.gradient(call) } else { self.0.forward(call, None) }
    }
}
