//! `Convolution`, and `Deconvolution`, which is the same with the data and the output exchanged.

use remx_nn_spec::{self as spec, CudnnTune, Layout};
use remx_sdk::kernel::Request;
use remx_sdk::{Result, Spec, register};

use super::products::bias_adder;
use super::{GpuKernel, Run, around, offer};
use crate::device::Gpu;
use crate::routines::convolution::{PlainConvolution, Unknown};
use crate::routines::elementwise::Elementwise;
use crate::routines::reduce::Reduction;
use crate::vendor::convolution as cudnn;
use crate::vendor::cudnn::can_index;

register!(|offers| {
    offer::<Forward<false>>(offers, "Convolution");
    offer::<Forward<true>>(offers, "Deconvolution");
    offer::<Gradient<false>>(offers, "_backward_Convolution");
    offer::<Gradient<true>>(offers, "_backward_Deconvolution");
});

struct Convolution {
    /// Unless `cudnn_off` is set, or the arrays are too large for it.
    by_cudnn: Option<cudnn::Convolution>,
    plain: PlainConvolution,
}

impl Convolution {
    /// # Safety
    /// The data, the weight and the output must be those that it was made for, and not overlap.
    unsafe fn run(&self, gpu: &'static Gpu, unknown: Unknown, arrays: [*mut u8; 3]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.by_cudnn {
                Some(by_cudnn) if by_cudnn.try_run(gpu, unknown, arrays)? => Ok(()),
                _ => self.plain.run(gpu, unknown, arrays),
            }
        }
    }
}

/// The convolution, and the output as `[outer, channels, inner]`.
fn plan(
    request: &Request,
    is_transposed: bool,
    [data, out]: [&Spec; 2],
) -> Result<(Convolution, [usize; 3])> {
    let with_channels_second = |layout| {
        let mut shape = data.shape().to_vec();
        shape[1..].rotate_right(Layout::has_channels_last(layout).into());
        shape
    };
    let (geometry, layout, tune, is_off) = if is_transposed {
        let params @ spec::Deconvolution { layout, cudnn_tune, cudnn_off, .. } =
            request.params()?;
        let params = spec::Deconvolution { layout: None, ..params };
        (params.geometry(&with_channels_second(layout))?, layout, cudnn_tune, cudnn_off)
    } else {
        let params @ spec::Convolution { layout, cudnn_tune, cudnn_off, .. } = request.params()?;
        let params = spec::Convolution { layout: None, ..params };
        (params.geometry(&with_channels_second(layout))?, layout, cudnn_tune, cudnn_off)
    };
    let is_last = Layout::has_channels_last(layout);
    let measures = tune.map(|tune| !matches!(tune, CudnnTune::Off));
    let dims = around(out.shape(), Some(if is_last { -1 } else { 1 }))?;
    let suits = !is_off && can_index(request.inputs().iter().chain(request.outputs()));
    let by_cudnn =
        suits.then(|| cudnn::Convolution::new(geometry, data.dtype(), is_last, measures));
    Ok((
        Convolution { by_cudnn, plain: PlainConvolution::new(&geometry, data.dtype(), is_last) },
        dims,
    ))
}

struct Forward<const TRANSPOSED: bool>(Convolution, Elementwise);

impl<const TRANSPOSED: bool> GpuKernel for Forward<TRANSPOSED> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let out = &request.outputs()[0];
        let (convolution, dims) = plan(request, TRANSPOSED, [&request.inputs()[0], out])?;
        Ok(bias_adder(dims, out.dtype()).map(|bias| Self(convolution, bias)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let ([data, weight, bias], out) = ([0, 1, 2].map(|i| run.input(i)), run.output(0));
        // SAFETY: the caller's promise.
        unsafe {
            match TRANSPOSED {
                true => self.0.run(run.gpu, Unknown::Data, [out, weight, data])?,
                false => self.0.run(run.gpu, Unknown::Output, [data, weight, out])?,
            }
            if bias.is_null() { Ok(()) } else { self.1.run(run.gpu, &[out, bias], &[out]) }
        }
    }
}

struct Gradient<const TRANSPOSED: bool>(Convolution, Reduction);

impl<const TRANSPOSED: bool> GpuKernel for Gradient<TRANSPOSED> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let head = &request.inputs()[0];
        let (convolution, dims) = plan(request, TRANSPOSED, [&request.inputs()[1], head])?;
        Ok(Reduction::of_channels(dims, head.dtype()).map(|bias| Self(convolution, bias)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let [head, data, weight] = [0, 1, 2].map(|i| run.input(i));
        let [to_data, to_weight, to_bias] = [0, 1, 2].map(|i| run.wanted(i));
        let passes = match TRANSPOSED {
            true => [
                (Unknown::Output, [head, weight, to_data]),
                (Unknown::Weight, [head, to_weight, data]),
            ],
            false => [
                (Unknown::Data, [to_data, weight, head]),
                (Unknown::Weight, [data, to_weight, head]),
            ],
        };
        // SAFETY: the gradient that calls it gives operands of the forward call's specs.
        unsafe {
            for (unknown, arrays) in
                passes.into_iter().filter(|(_, arrays)| !arrays.contains(&std::ptr::null_mut()))
            {
                self.0.run(run.gpu, unknown, arrays)?;
            }
            if to_bias.is_null() { Ok(()) } else { self.1.run(run.gpu, head, to_bias) }
        }
    }
}
