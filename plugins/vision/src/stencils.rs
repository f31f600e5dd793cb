//! Weighted sums of pixels that are worked out once and then applied to every channel.

use remx_sdk::prelude::*;

/// So many planes are served by one pass over the weights.
pub const BLOCK: usize = 8;

/// A sparse matrix with one row for each point of the result.
#[derive(Default)]
pub struct Stencils<T> {
    /// A pixel and its weight.
    taps: Vec<(usize, T)>,
    /// Where each point's taps end.
    ends: Vec<usize>,
}

/// The sizes of what stencils are applied to. Each channel has a plane and a row of points.
#[derive(Clone, Copy)]
pub struct Strides {
    pub channels: usize,
    pub plane: usize,
    /// From one channel's points to the next one's.
    pub points: usize,
}

impl<T: Float> Stencils<T> {
    /// Adds to the current point. A pixel of no weight is not read, and so cannot spread NaN.
    #[inline]
    pub fn add(&mut self, pixel: usize, weight: T) {
        if weight != T::zero() {
            scratch::push(&mut self.taps, (pixel, weight));
        }
    }

    /// Adds each pairing of a row and a column, in a plane that starts at `start`.
    #[inline]
    pub fn add_grid(
        &mut self,
        start: usize,
        width: usize,
        rows: &[(usize, T)],
        columns: &[(usize, T)],
    ) {
        for &(y, down) in rows {
            for &(x, across) in columns {
                self.add(start + y * width + x, down * across);
            }
        }
    }

    /// Divides the current point's weights.
    pub fn divide_point(&mut self, divisor: T) {
        let start = self.ends.last().copied().unwrap_or(0);
        self.taps[start..].iter_mut().for_each(|(_, weight)| *weight /= divisor);
    }

    #[inline]
    pub fn end_point(&mut self) {
        scratch::push(&mut self.ends, self.taps.len());
    }

    pub fn clear(&mut self) {
        self.taps.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn tap_count(&self) -> usize {
        self.taps.len()
    }

    /// A point for each pairing of a point along the height and one along the width. Each reads a
    /// plane that starts `step` after the last one's.
    pub fn pairings(down: &Self, across: &Self, width: usize, step: usize) -> Self {
        let mut stencils = Self::default();
        for rows in down.points() {
            for columns in across.points() {
                stencils.add_grid(stencils.len() * step, width, rows, columns);
                stencils.end_point();
            }
        }
        stencils
    }

    /// Each point's taps.
    pub fn points(&self) -> impl Iterator<Item = &[(usize, T)]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.taps[std::mem::replace(start, end)..end]))
    }

    pub fn transposed(&self, pixels: usize) -> Self {
        let mut by_pixel = scratch::filled(Vec::new(), pixels);
        for (point, taps) in self.points().enumerate() {
            taps.iter()
                .for_each(|&(pixel, weight)| scratch::push(&mut by_pixel[pixel], (point, weight)));
        }
        let mut result = Self::default();
        for taps in by_pixel {
            scratch::extend(&mut result.taps, taps);
            result.end_point();
        }
        result
    }

    /// Sets each channel's points to the sums over its plane.
    pub fn gather(&self, strides: Strides, planes: &[T], out: &mut [T]) {
        let whole = strides.channels / BLOCK * BLOCK;
        for first in (0..whole).step_by(BLOCK).chain(whole..strides.channels) {
            let (planes, out) =
                (&planes[first * strides.plane..], &mut out[first * strides.points..]);
            match first < whole {
                true => self.gather_block::<BLOCK>(strides, planes, out),
                false => self.gather_block::<1>(strides, planes, out),
            }
        }
    }

    fn gather_block<const N: usize>(&self, strides: Strides, planes: &[T], out: &mut [T]) {
        let mut each: [&[T]; N] = [&[]; N];
        for (channel, plane) in each.iter_mut().enumerate() {
            *plane = &planes[channel * strides.plane..][..strides.plane];
        }
        for (point, taps) in self.points().enumerate() {
            let mut sums = [T::zero(); N];
            for &(pixel, weight) in taps {
                sums.iter_mut().zip(&each).for_each(|(sum, plane)| *sum += plane[pixel] * weight);
            }
            for (channel, sum) in sums.into_iter().enumerate() {
                out[channel * strides.points + point] = sum;
            }
        }
    }

    /// The transpose of [`gather`](Self::gather), which adds to the planes.
    pub fn scatter(&self, strides: Strides, heads: &[T], planes: &mut [T]) {
        let whole = strides.channels / BLOCK * BLOCK;
        for first in (0..whole).step_by(BLOCK).chain(whole..strides.channels) {
            let (heads, planes) =
                (&heads[first * strides.points..], &mut planes[first * strides.plane..]);
            match first < whole {
                true => self.scatter_block::<BLOCK>(strides, heads, planes),
                false => self.scatter_block::<1>(strides, heads, planes),
            }
        }
    }

    fn scatter_block<const N: usize>(&self, strides: Strides, heads: &[T], planes: &mut [T]) {
        for (point, taps) in self.points().enumerate() {
            let heads: [T; N] =
                std::array::from_fn(|channel| heads[channel * strides.points + point]);
            for &(pixel, weight) in taps {
                for (channel, &head) in heads.iter().enumerate() {
                    planes[channel * strides.plane + pixel] += head * weight;
                }
            }
        }
    }

    /// For each point, the sum over the channels of its head times what it gathers.
    pub fn correlate(&self, strides: Strides, planes: &[T], heads: &[T]) -> Vec<T> {
        let points = self.len();
        let (mut sums, mut gathered) =
            (scratch::filled(T::zero(), points), scratch::filled(T::zero(), BLOCK * points));
        for first in (0..strides.channels).step_by(BLOCK) {
            let channels = BLOCK.min(strides.channels - first);
            let block = Strides { channels, points, ..strides };
            self.gather(block, &planes[first * strides.plane..], &mut gathered);
            for channel in 0..channels {
                let pairs = gathered[channel * points..]
                    .iter()
                    .zip(&heads[(first + channel) * strides.points..]);
                sums.iter_mut().zip(pairs).for_each(|(sum, (&x, &head))| *sum += x * head);
            }
        }
        sums
    }
}
