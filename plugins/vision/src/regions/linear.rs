//! The loops of the poolings in which each bin is a weighted sum of pixels.

use remx_sdk::Port;
use remx_sdk::prelude::*;

use super::require_finite;
use crate::common::{dims, row, try_rows};
use crate::stencils::{BLOCK, Stencils, Strides};

/// The gradient holds the stencils of so many regions at a time.
const REGIONS_AT_ONCE: usize = 64;

/// The stencils of a region's bins, from its index, its numbers after the image's, and a class.
pub type Bins<'a, T> = &'a (dyn Fn(usize, &[T], usize) -> Result<Stencils<T>> + Sync);

/// A stencil's plane is all the planes of the data that feed one channel of the output.
pub struct Regions<'a, T> {
    rois: &'a [T],
    pub count: usize,
    pub images: usize,
    /// The height and width of the data.
    pub size: [usize; 2],
    /// The channels are in so many groups, each with its own stencils.
    classes: usize,
    /// For the channels of one class.
    pub strides: Strides,
}

impl<'a, T: Float> Regions<'a, T> {
    /// The rois are input 1. The two ports have the shapes of the data and of the output.
    pub fn new(call: &'a Call, data: Port, out: Port, classes: usize) -> Self {
        let ([images, planes, size @ ..], [count, channels, down, across]) =
            (dims::<4>(call, data), dims(call, out));
        let plane = planes / channels.max(1) * size[0] * size[1];
        let strides = Strides { channels: channels / classes, plane, points: down * across };
        Self { rois: call.input_slice(1), count, images, size, classes, strides }
    }

    /// A region's image and its other numbers. None if its image is negative, which marks padding.
    pub fn get(&self, index: usize) -> Result<Option<(usize, &'a [T])>> {
        let region = row(self.rois, index, self.count);
        if region[0] <= -T::one() {
            return Ok(None);
        }
        require_finite(index, region)?;
        let (image, images) = (region[0].as_i64() as usize, self.images);
        ensure!(image < images, "row {index} of rois is for image {image}, but data has {images}");
        Ok(Some((image, &region[1..])))
    }

    pub fn pool(&self, call: &Call, bins: Bins<T>) -> Result<()> {
        let data = call.input_slice::<T>(0);
        try_rows(call.output_slice(0), self.count * self.classes, |index, out| {
            let (index, class) = (index / self.classes, index % self.classes);
            match self.get(index)? {
                None => out.fill(T::zero()),
                Some((image, region)) => {
                    let planes =
                        row(data, image * self.classes + class, self.images * self.classes);
                    bins(index, region, class)?.gather(self.strides, planes, out);
                }
            }
            Ok(())
        })
    }

    /// Writes the gradient of the data, given that of the output as input 0.
    pub fn spread(&self, call: &Call, bins: Bins<T>) -> Result<()> {
        let Strides { channels, plane, points } = self.strides;
        if !call.wants(0) || channels * plane == 0 {
            return Ok(());
        }
        let (heads, out, rows) =
            (call.input_slice::<T>(0), call.output_slice(0), self.count * self.classes);
        out.fill(T::zero());
        for first in (0..rows).step_by(REGIONS_AT_ONCE) {
            let prepared = parallel::map(REGIONS_AT_ONCE.min(rows - first), |offset| {
                let (index, class) =
                    ((first + offset) / self.classes, (first + offset) % self.classes);
                let Some((image, region)) = self.get(index)? else { return Ok(None) };
                let heads = row(heads, first + offset, rows);
                Ok(Some((image * self.classes + class, heads, bins(index, region, class)?)))
            });
            let prepared = scratch::try_collect(prepared)?;
            let blocks = out.chunks_mut(channels * plane).enumerate().flat_map(|(target, out)| {
                out.chunks_mut(BLOCK * plane)
                    .enumerate()
                    .map(move |(block, out)| (target, block * BLOCK, out))
            });
            parallel::each(blocks, |(target, channel, out)| {
                let strides = Strides { channels: out.len() / plane, ..self.strides };
                for (_, heads, stencils) in prepared.iter().flatten().filter(|own| own.0 == target)
                {
                    stencils.scatter(strides, &heads[channel * points..], out);
                }
            });
        }
        Ok(())
    }
}
