//! Fast R-CNN's pooling.

use std::ops::Range;

use remx_sdk::prelude::*;

use super::{MOST_BINS, pooled_shapes, require_finite};
use crate::common::{dims, exactly, row};

#[derive(Params)]
struct Maximum {
    /// The height and width of the result.
    #[param(min = 1, max = MOST_BINS)]
    pooled_size: Vec<usize>,
    /// The size of the data relative to the image in which the regions are given.
    #[param(min = 0)]
    spatial_scale: f32,
}

struct Region {
    /// None if there is no such image.
    image: Option<usize>,
    /// The pixels that each bin covers, down and across.
    bins: [Vec<Range<usize>>; 2],
}

impl Maximum {
    fn regions<T: Float>(
        &self,
        rois: &[T],
        [images, _, size @ ..]: [usize; 4],
    ) -> Result<Vec<Region>> {
        let region = |(index, region): (usize, &[T])| {
            require_finite(index, region)?;
            let pixel = |corner: T| (corner * T::of(self.spatial_scale.into())).round();
            let along = |axis: usize| {
                let (start, end, bins) =
                    (pixel(region[2 - axis]), pixel(region[4 - axis]), self.pooled_size[axis]);
                let length = (end - start + T::one()).max(T::one()) / T::of(bins as f64);
                let edge = |bin: usize| T::of(bin as f64) * length;
                let clip = |edge: T| ((edge + start).as_f64() as usize).min(size[axis]);
                let covered = |bin| clip(edge(bin).floor())..clip(edge(bin + 1).ceil());
                scratch::collect(
                    (0..bins).map(covered).map(|range| range.start.min(range.end)..range.end),
                )
            };
            let image = usize::try_from(region[0].as_i64()).ok().filter(|&image| image < images);
            Ok(Region { image, bins: [along(0), along(1)] })
        };
        scratch::try_collect(rois.chunks(5).enumerate().map(region))
    }
}

impl Region {
    /// Calls `visit` with each bin that has pixels, their maximum, and the rows and columns of it.
    /// `line` is room for one row of the plane.
    fn maxima<T: Float>(
        &self,
        plane: &[T],
        line: &mut [T],
        mut visit: impl FnMut(usize, T, [&Range<usize>; 2]),
    ) {
        let ([down, across], width) = (&self.bins, line.len());
        let larger = |a: T, b: T| if b > a || b.is_nan() { b } else { a };
        let left = across.iter().map(|columns| columns.start).min().unwrap_or(0);
        let right = across.iter().map(|columns| columns.end).max().unwrap_or(0);
        for (i, rows) in down.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            line[left..right].fill(T::neg_infinity());
            for y in rows.clone() {
                let pairs = line[left..right].iter_mut().zip(&plane[y * width + left..]);
                pairs.for_each(|(most, &x)| *most = larger(*most, x));
            }
            for (j, columns) in across.iter().enumerate() {
                if let Some(most) = line[columns.clone()].iter().copied().reduce(larger) {
                    visit(i * across.len() + j, most, [rows, columns]);
                }
            }
        }
    }
}

/// Divides each region into bins of whole pixels, and takes the maximum of each.
#[operator(
    name = "ROIPooling",
    aliases = ["_npx_roi_pooling"],
    inputs = [
        "data: The features, as (batch, channels, height, width).",
        "rois: Rows of (image, left, top, right, bottom). An image that data lacks gives zeros.",
    ],
)]
impl Operator for Maximum {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let channels = shapes.rank(In(0), 4)?[1];
        pooled_shapes(shapes, 5, channels, exactly("pooled_size", &self.pooled_size)?)
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let (shape @ [images, channels, _, width], data) =
            (dims(call, In(0)), call.input_slice::<T>(0));
        let regions = self.regions::<T>(call.input_slice(1), shape)?;
        let bins: usize = self.pooled_size.iter().product();
        parallel::rows(call.output_slice(0), channels * bins, 8 * channels * bins, |index, out| {
            out.fill(T::zero());
            let Some(image) = regions[index].image else { return };
            let mut line = scratch::filled(T::zero(), width);
            for (channel, out) in out.chunks_mut(bins).enumerate() {
                let plane = row(data, image * channels + channel, images * channels);
                regions[index].maxima(plane, &mut line, |bin, most, _| out[bin] = most);
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(0), g.input(1)]).into_iter().take(1).collect())
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let (shape @ [images, channels, height, width], data) =
            (dims(call, In(1)), call.input_slice::<T>(1));
        let (regions, heads) =
            (self.regions::<T>(call.input_slice(2), shape)?, call.input_slice::<T>(0));
        let bins: usize = self.pooled_size.iter().product();
        parallel::rows(
            call.output_slice(0),
            height * width,
            8 * regions.len() * bins,
            |index, out| {
                out.fill(T::zero());
                let (plane, mut line) =
                    (row(data, index, images * channels), scratch::filled(T::zero(), width));
                for (number, region) in
                    regions.iter().enumerate().filter(|(_, r)| r.image == Some(index / channels))
                {
                    let heads = &heads[(number * channels + index % channels) * bins..];
                    region.maxima(plane, &mut line, |bin, most, [rows, columns]| {
                        // The first of equal maxima gets the gradient. Going backwards needs no branch.
                        let mut first = 0;
                        for start in rows.clone().rev().map(|y| y * width) {
                            for pixel in (start + columns.start..start + columns.end).rev() {
                                first = if plane[pixel] < most { first } else { pixel };
                            }
                        }
                        out[first] += heads[bin];
                    });
                }
            },
        );
        Ok(())
    }
}
