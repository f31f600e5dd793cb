//! `Pooling`: by cuDNN for the forward pass of plain images, and otherwise by our own kernels.

use std::ptr::null_mut;
use std::sync::OnceLock;

use cudarc::cudnn::sys::{self, cudnnPoolingMode_t as Mode};
use remx_nn_spec::{self as spec, Axis, PoolType, PoolingGeometry};
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, offer};
use crate::device::libraries::Library;
use crate::device::{Buffer, Module};
use crate::routines::{instantiate, wide};
use crate::vendor::cudnn::{
    Tensor, can_index, cudnn, described, descriptor, is_aligned, numbers, tensor, with_handle,
};
use crate::vendor::{Handle, attempt, factor};

register!(|offers| {
    offer::<Pooling<false>>(offers, "Pooling");
    offer::<Pooling<true>>(offers, "_backward_Pooling");
});

/// `Pooling` in `pooling.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Windows {
    axes: [[usize; 5]; 3],
    planes: usize,
    lanes: usize,
    kind: usize,
    counts_pad: usize,
}

type Described = (Handle<sys::cudnnPoolingStruct>, [Tensor; 2]);

struct Pooling<const BACKWARD: bool> {
    module: &'static Module,
    windows: Windows,
    /// If cuDNN takes the case.
    images: Option<Images>,
}

struct Images {
    mode: Mode,
    /// The batch and the channels.
    planes: [usize; 2],
    axes: [Axis; 2],
    described: OnceLock<Result<Described>>,
}

impl<const BACKWARD: bool> GpuKernel for Pooling<BACKWARD> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (params, data): (spec::Pooling, _) = (
            request.params()?,
            if BACKWARD { &request.outputs()[0] } else { &request.inputs()[0] },
        );
        let (PoolingGeometry { planes, lanes, axes }, dtype) =
            (params.geometry(data.shape())?, data.dtype());
        let counts_pad = params.count_include_pad != Some(false);
        let (kind, mode) = match params.pool_type {
            PoolType::Max => (0, Some(Mode::CUDNN_POOLING_MAX)),
            PoolType::Avg if counts_pad => {
                (1, Some(Mode::CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING))
            }
            PoolType::Avg => (1, Some(Mode::CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)),
            PoolType::Sum => (2, None),
            PoolType::Lp => return Ok(None),
        };
        // cuDNN has no window that overhangs the padding, or lies wholly in it.
        let is_plain = |axis: &Axis| {
            axis.pad < axis.kernel
                && axis.travel().is_ok_and(|travel| axis.output == travel / axis.stride + 1)
        };
        let suits_cudnn = !BACKWARD
            && !params.cudnn_off
            && data.shape().len() == 4
            && planes == data.shape()[0] * data.shape()[1]
            && lanes == 1
            && dtype != DType::BF16
            && axes.iter().all(is_plain)
            && can_index([data]);
        let images = |mode| Images {
            mode,
            planes: [data.shape()[0], data.shape()[1]],
            axes: [axes[1], axes[2]],
            described: OnceLock::new(),
        };
        let sizes = axes.map(|axis| [axis.input, axis.output, axis.kernel, axis.stride, axis.pad]);
        Ok(Some(Self {
            module: instantiate(include_str!("pooling.cu"), &[("T", dtype), ("Wide", wide(dtype))]),
            windows: Windows { axes: sizes, planes, lanes, kind, counts_pad: counts_pad.into() },
            images: mode.filter(|_| suits_cudnn).map(images),
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let launch = |name, [first, second, third]: [*mut u8; 3], count: usize| {
            // SAFETY: the caller's promise, and there is a winner for each window.
            unsafe {
                self.module.launch(
                    run.gpu,
                    name,
                    Grid::covering(count),
                    &[&first, &second, &third, &self.windows, &count],
                )
            }
        };
        if let Some(images) = &self.images
            && [run.input(0), run.output(0)].into_iter().all(is_aligned)
            // SAFETY: the caller's promise.
            && attempt(Library::Cudnn, run.gpu, ("pooling", run.call.dtype(In(0))), || unsafe { images.pool(run) })?
        {
            return Ok(());
        } else if !BACKWARD {
            return launch(
                "pool",
                [run.input(0), run.output(0), null_mut()],
                run.call.size(Out(0)),
            );
        }
        // Only the gradient of a maximum is given the data.
        let (data, windows) = (run.input(1), run.call.size(In(0)));
        let buffer = (!data.is_null()).then(|| Buffer::new(run.gpu, 8 * windows)).transpose()?;
        let winners = buffer.as_ref().map_or(null_mut(), Buffer::data);
        buffer.iter().try_for_each(|_| launch("pool", [data, null_mut(), winners], windows))?;
        launch("backward", [run.input(0), winners, run.output(0)], run.call.size(Out(0)))
    }
}

impl Images {
    fn describe(&self, dtype: DType) -> Result<Described> {
        let along = |of: fn(&Axis) -> usize| self.axes.iter().map(of);
        let [kernel, pad, stride] =
            [along(|a| a.kernel), along(|a| a.pad), along(|a| a.stride)].map(numbers);
        let images = |of| {
            tensor(&self.planes.into_iter().chain(along(of)).collect::<Vec<_>>(), dtype, false)
        };
        let keeps_nan = sys::cudnnNanPropagation_t::CUDNN_PROPAGATE_NAN;
        // SAFETY: each list has two items.
        unsafe {
            let window = descriptor!(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor)?;
            cudnn!(cudnnSetPoolingNdDescriptor(
                window.raw,
                self.mode,
                keeps_nan,
                2,
                kernel.as_ptr(),
                pad.as_ptr(),
                stride.as_ptr()
            ))?;
            Ok((window, [images(|a| a.input)?, images(|a| a.output)?]))
        }
    }

    /// # Safety
    /// As for `queue`.
    unsafe fn pool(&self, run: &Run) -> Result<()> {
        let dtype = run.call.dtype(In(0));
        let (window, [data, out]) = described(&self.described, || self.describe(dtype))?;
        let (one, zero) = (factor(true, dtype), factor(false, dtype));
        // SAFETY: the caller's promise.
        with_handle(run.gpu, |handle| unsafe {
            cudnn!(cudnnPoolingForward(
                handle,
                window.raw,
                one,
                data.raw,
                run.input(0).cast(),
                zero,
                out.raw,
                run.output(0).cast()
            ))
        })
    }
}
