//! Convolutions that take every case, for `cudnn_off` and for those that cuDNN refuses.

use remx_nn_spec::{Axis, ConvolutionGeometry};
use remx_sdk::{DType, Result};

use super::{grid_of_lines, instantiate, lanes_for_sum, wide};
use crate::device::{Gpu, Module};

/// Which of the three arrays is computed from the other two. They always come in this order.
#[derive(Clone, Copy)]
pub enum Unknown {
    Data,
    Weight,
    Output,
}

/// The elements of the data, the weight and the output.
pub fn sizes(geometry: &ConvolutionGeometry) -> [usize; 3] {
    let ConvolutionGeometry { batch, channels, filters, groups, axes } = geometry;
    let pixels = |of: fn(&Axis) -> usize| axes.iter().map(of).product::<usize>();
    [
        batch * channels * pixels(|axis| axis.input),
        filters * (channels / groups) * pixels(|axis| axis.kernel),
        batch * filters * pixels(|axis| axis.output),
    ]
}

/// `Array` in `convolution.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Array {
    channels: usize,
    sides: [usize; 3],
    has_channels_last: usize,
}

/// `Convolution` in `convolution.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Windows {
    arrays: [Array; 3],
    batch: usize,
    group_filters: usize,
    stride: [usize; 3],
    dilation: [usize; 3],
    pad: [usize; 3],
}

pub struct PlainConvolution {
    module: &'static Module,
    windows: Windows,
    sizes: [usize; 3],
}

impl PlainConvolution {
    pub fn new(geometry: &ConvolutionGeometry, dtype: DType, has_channels_last: bool) -> Self {
        let &ConvolutionGeometry { batch, channels, filters, groups, axes } = geometry;
        let array = |channels, side: fn(Axis) -> usize| Array {
            channels,
            sides: axes.map(side),
            has_channels_last: has_channels_last.into(),
        };
        let windows = Windows {
            arrays: [
                array(channels, |axis| axis.input),
                array(channels / groups, |axis| axis.kernel),
                array(filters, |axis| axis.output),
            ],
            batch,
            group_filters: filters / groups,
            stride: axes.map(|axis| axis.stride),
            dilation: axes.map(|axis| axis.dilation),
            pad: axes.map(|axis| axis.pad),
        };
        let types = [("T", dtype), ("Wide", wide(dtype))];
        let module = instantiate(include_str!("convolution.cu"), &types);
        Self { module, windows, sizes: sizes(geometry) }
    }

    /// # Safety
    /// The arrays must have the sizes and the type that it was made for, and not overlap.
    pub unsafe fn run(&self, gpu: &Gpu, unknown: Unknown, [x, w, y]: [*mut u8; 3]) -> Result<()> {
        let pixels = self.sizes[2] / self.windows.arrays[2].channels;
        let (kernel, lanes) = match unknown {
            Unknown::Data => ("to_data", 1),
            Unknown::Weight => ("to_weight", lanes_for_sum(pixels)),
            Unknown::Output => ("to_output", 1),
        };
        let count = self.sizes[unknown as usize];
        // SAFETY: the caller's promise.
        unsafe {
            self.module.launch(
                gpu,
                kernel,
                grid_of_lines(count, lanes),
                &[&x, &w, &y, &self.windows, &count, &(lanes as i32)],
            )
        }
    }
}
