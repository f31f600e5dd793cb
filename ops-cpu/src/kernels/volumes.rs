//! `Convolution` over three spatial axes, as one over two.
//!
//! Each slice of the output is an image of its own, whose channels are the slices under the kernel.
//! The weights already lie in that order.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::convolution::{Case, as_image, volume_shape};
use super::{have_sizes, level};
use crate::rows;
use crate::scratch::Scratch;
use crate::simd::{Level, vectorized};
use crate::tasks::{self, unravel};

register!(|offers| {
    offers.kernel::<Forward>("Convolution");
    offers.kernel::<Backward>("_backward_Convolution");
});

struct Volumes {
    images: Case,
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
    /// `data` is the position of that operand.
    fn new(request: &Request, data: usize) -> Option<Self> {
        let params = request.params::<spec::Convolution>().ok()?;
        let geometry = params.geometry(volume_shape(request, data)?).ok();
        let mut geometry = geometry.filter(|&geometry| as_image(geometry).is_none())?;
        let (batch, channels, depth) = (geometry.batch, geometry.channels, geometry.axes[0]);
        geometry.batch = batch.checked_mul(depth.output)?;
        geometry.channels = channels.checked_mul(depth.kernel)?;
        let images = Case::from_geometry(geometry, !params.no_bias, false)?;
        (images.output_size > 0).then_some(Self { images, batch, channels, depth })
    }

    /// The sizes of the data, the weight, and the bias if there is one.
    fn input_sizes(&self) -> Vec<usize> {
        let data = self.batch * self.channels * self.depth.input * self.images.conv.input_plane();
        [&[data], &self.images.input_sizes[1..]].concat()
    }

    /// `[batch, slices of the output, channels, taps]`
    fn extents(&self) -> [usize; 4] {
        [self.batch, self.depth.output, self.channels, self.depth.kernel]
    }

    fn stack(&self, data: &[f32]) -> Scratch {
        let spec::Axis { input, stride, dilation, pad, .. } = self.depth;
        let mut images = Scratch::new(self.images.input_sizes[0]);
        by_planes(&mut images, self.extents(), |[volume, slice, channel, tap], to| {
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

struct Forward(Volumes);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let fits = |volumes: &Volumes| {
            have_sizes(request.inputs(), &volumes.input_sizes())
                && have_sizes(request.outputs(), &[volumes.images.output_size])
        };
        Ok(Volumes::new(request, 0).filter(fits).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let Volumes { images, batch, depth, .. } = &self.0;
        let (data, mut out) = (self.0.stack(call.input_slice(0)), Scratch::new(images.output_size));
        let bias = images.has_bias().then(|| call.input_slice(2));
        images.conv.forward(level()?, &data, call.input_slice(1), bias, &mut out);
        swap(&out, [*batch, depth.output, images.conv.filters], call.output_slice(0));
        Ok(())
    }
}

struct Backward(Volumes);

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let fits = |volumes: &Volumes| {
            let sizes = volumes.input_sizes();
            have_sizes(request.inputs(), &[volumes.images.output_size, sizes[0], sizes[1]])
                && have_sizes(request.outputs(), &sizes)
        };
        Ok(Volumes::new(request, 1).filter(fits).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (level, Volumes { images, batch, depth, .. }) = (level()?, &self.0);
        let mut head = Scratch::new(images.output_size);
        swap(call.input_slice(0), [*batch, images.conv.filters, depth.output], &mut head);
        let mut data_grad = call.wants(0).then(|| Scratch::new(images.input_sizes[0]));
        let data = || self.0.stack(call.input_slice(1));
        images.backward(level, call, &head, data, data_grad.as_deref_mut());
        if let Some(data_grad) = data_grad {
            self.0.unstack(level, &data_grad, call.output_slice(0));
        }
        Ok(())
    }
}
