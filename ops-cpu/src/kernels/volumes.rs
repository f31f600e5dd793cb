//! `Convolution` over three spatial axes, as one over two.
//!
//! Each slice of the output is an image of its own, whose channels are the slices under the kernel.
//! The weights already lie in that order.

use remx_nn_spec as spec;
use remx_sdk::simd::{Level, vectorized};

use crate::convolution::{Convolution, Epilogue, Layout};
use crate::rows;
use crate::scratch::Scratch;
use crate::tasks::{self, unravel};

pub struct Volumes {
    batch: usize,
    channels: usize,
    depth: spec::Axis,
}

/// Has `fill` write each plane of `out`, given its indices among `extents`.
fn by_planes<const N: usize>(
    out: &mut [f32],
    extents: [usize; N],
    fill: impl Fn([usize; N], &mut [f32]) + Sync,
) {
    let plane = out.len() / extents.iter().product::<usize>();
    tasks::for_each_chunk(tasks::threads_for(out.len() / 2), out, plane, |index, out| {
        fill(unravel(index, extents), out)
    });
}

/// From `[batch, rows, columns]` planes to `[batch, columns, rows]`.
fn swap(from: &[f32], [batch, rows, columns]: [usize; 3], to: &mut [f32]) {
    by_planes(to, [batch, columns, rows], |[volume, column, row], to| {
        to.copy_from_slice(
            &from[((volume * rows + row) * columns + column) * to.len()..][..to.len()],
        )
    });
}

impl Volumes {
    /// The convolution of images that stands for one of volumes, and how to stack them if need be.
    pub fn as_images(
        mut geometry: spec::ConvolutionGeometry,
    ) -> Option<(spec::ConvolutionGeometry, Option<Self>)> {
        let spec::ConvolutionGeometry { batch, channels, axes: [depth, height, width], .. } =
            geometry;
        if [height, width].iter().all(|axis| (axis.kernel, axis.stride, axis.pad) == (1, 1, 0)) {
            // A kernel that extends in depth alone sees each slice as one row of an image.
            let (input, unit) = (height.input * width.input, spec::Axis::UNIT);
            geometry.axes = [unit, depth, spec::Axis { input, output: input, ..unit }];
            return Some((geometry, None));
        }
        geometry.batch = batch.checked_mul(depth.output)?;
        geometry.channels = channels.checked_mul(depth.kernel)?;
        Some((geometry, Some(Self { batch, channels, depth })))
    }

    pub fn data_len(&self, conv: &Convolution) -> usize {
        self.batch * self.channels * self.depth.input * conv.input_plane()
    }

    pub fn forward(
        &self,
        level: Level,
        conv: &Convolution,
        [data, weight]: [&[f32]; 2],
        epilogue: Epilogue,
        out: &mut [f32],
    ) {
        let mut images = Scratch::new(out.len());
        conv.forward(level, Layout::Nchw, [&self.stack(conv, data), weight], epilogue, &mut images);
        swap(&images, [self.batch, self.depth.output, conv.filters], out);
    }

    pub fn gradient(
        &self,
        level: Level,
        conv: &Convolution,
        [head, data, weight]: [&[f32]; 3],
        [data_grad, weight_grad, bias_grad]: [Option<&mut [f32]>; 3],
    ) {
        let mut heads = Scratch::new(head.len());
        swap(head, [self.batch, conv.filters, self.depth.output], &mut heads);
        if let Some(out) = weight_grad {
            conv.weight_gradient(
                level,
                Layout::Nchw,
                [&heads, &self.stack(conv, data)],
                out,
                bias_grad,
            );
        }
        if let Some(out) = data_grad {
            let mut images = Scratch::new(conv.batch * conv.channels * conv.input_plane());
            conv.data_gradient(
                level,
                Layout::Nchw,
                [&heads, weight],
                Epilogue::NOTHING,
                &mut images,
            );
            self.unstack(level, &images, out);
        }
    }

    fn stack(&self, conv: &Convolution, data: &[f32]) -> Scratch {
        let spec::Axis { input, stride, dilation, pad, .. } = self.depth;
        let mut images = Scratch::new(conv.batch * conv.channels * conv.input_plane());
        let extents = [self.batch, self.depth.output, self.channels, self.depth.kernel];
        by_planes(&mut images, extents, |[volume, slice, channel, tap], to| {
            // A slice before the volume wraps around to one far beyond it.
            let source = (slice * stride + tap * dilation).wrapping_sub(pad);
            if source >= input {
                return to.fill(0.0);
            }
            let plane = (volume * self.channels + channel) * input + source;
            to.copy_from_slice(&data[plane * to.len()..][..to.len()]);
        });
        images
    }

    /// Adds up the planes that [`Self::stack`] would take from each slice.
    fn unstack(&self, level: Level, images: &[f32], data: &mut [f32]) {
        let spec::Axis { input, output, kernel, stride, dilation, pad } = self.depth;
        by_planes(data, [self.batch, self.channels, input], |[volume, channel, source], to| {
            to.fill(0.0);
            for tap in 0..kernel {
                let start = (source + pad).checked_sub(tap * dilation);
                let slice = start.filter(|start| start % stride == 0).map(|start| start / stride);
                if let Some(slice) = slice.filter(|&slice| slice < output) {
                    let plane =
                        ((volume * output + slice) * self.channels + channel) * kernel + tap;
                    vectorized!(level, s => rows::add(s, &images[plane * to.len()..], to));
                }
            }
        });
    }
}
