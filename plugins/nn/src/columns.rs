//! Convolution and its gradients as matrix products with the image's windows laid out in columns.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, s};
use remx_nn_spec::{Axis, ConvolutionGeometry};
use remx_sdk::gemm::gemm;
use remx_sdk::prelude::*;

/// About how many elements of the column matrix one task holds at a time.
const BLOCK: usize = 1 << 17;
/// The weight gradient is summed in at most this many parts, whatever the thread count.
const SHARDS: usize = 4;

/// The windows of an image: one row for each channel and kernel element, one column for each window.
#[derive(Clone, Copy)]
pub struct Columns {
    pub channels: usize,
    pub axes: [Axis; 3],
}

impl Columns {
    fn product(&self, size: fn(&Axis) -> usize) -> usize {
        self.axes.iter().map(size).product()
    }

    pub fn image_size(&self) -> usize {
        self.channels * self.product(|axis| axis.input)
    }

    pub fn rows(&self) -> usize {
        self.channels * self.product(|axis| axis.kernel)
    }

    pub fn windows(&self) -> usize {
        self.product(|axis| axis.output)
    }

    /// Calls `visit` for each run that is not padding: its place in the matrix of `windows`, and
    /// its start in the image, where it steps by the width's stride.
    fn runs(&self, windows: Range<usize>, mut visit: impl FnMut(Range<usize>, usize)) {
        let [depth, height, width] = self.axes;
        let source = |axis: &Axis, position: usize, tap: usize| {
            let index = (position * axis.stride + tap * axis.dilation).checked_sub(axis.pad);
            index.filter(|&index| index < axis.input)
        };
        let (plane, taps) = (self.product(|axis| axis.input), self.product(|axis| axis.kernel));
        for tap in 0..taps {
            let (tap_row, shift) = (tap / width.kernel, tap % width.kernel * width.dilation);
            let reaching = |index: usize| index.saturating_sub(shift).div_ceil(width.stride);
            let inside = reaching(width.pad)..reaching(width.pad + width.input).min(width.output);
            for line in windows.start / width.output..windows.end.div_ceil(width.output) {
                let z = source(&depth, line / height.output, tap_row / height.kernel);
                let y = source(&height, line % height.output, tap_row % height.kernel);
                let first = line * width.output;
                let start = (first + inside.start).max(windows.start);
                let end = (first + inside.end).min(windows.end);
                let (Some(z), Some(y), true) = (z, y, start < end) else { continue };
                let x = (start - first) * width.stride + shift - width.pad;
                let from = (z * height.input + y) * width.input + x;
                for channel in 0..self.channels {
                    let to = (channel * taps + tap) * windows.len() + start - windows.start;
                    visit(to..to + end - start, channel * plane + from);
                }
            }
        }
    }

    pub fn gather<T: Float>(&self, image: &[T], windows: Range<usize>, matrix: &mut [T]) {
        matrix.fill(T::zero());
        self.runs(windows, |run, from| match self.axes[2].stride {
            1 => matrix[run.clone()].copy_from_slice(&image[from..][..run.len()]),
            stride => {
                let sources = image[from..].iter().step_by(stride);
                matrix[run].iter_mut().zip(sources).for_each(|(to, &x)| *to = x);
            }
        });
    }

    /// Adds each element of the matrix to its place in the image.
    pub fn scatter<T: Float>(&self, matrix: &[T], windows: Range<usize>, image: &mut [T]) {
        self.runs(windows, |run, to| {
            let targets = image[to..].iter_mut().step_by(self.axes[2].stride);
            targets.zip(&matrix[run]).for_each(|(to, &x)| *to += x);
        });
    }

    /// Calls `body` with each block of windows, and room for its matrix.
    fn blocks<T: Float>(&self, mut body: impl FnMut(Range<usize>, &mut [T])) {
        let (rows, windows) = (self.rows(), self.windows());
        let width = (BLOCK / rows.max(1)).max(64);
        let mut room = scratch::filled(T::zero(), rows * width.min(windows));
        for start in (0..windows).step_by(width) {
            let block = start..windows.min(start + width);
            body(block.clone(), &mut room[..rows * block.len()]);
        }
    }
}

/// Matrix number `index` of those that lie one after another in `data`.
fn matrix<T>(data: &[T], index: usize, rows: usize, columns: usize) -> ArrayView2<'_, T> {
    let elements = &data[index * rows * columns..][..rows * columns];
    ArrayView2::from_shape((rows, columns), elements).expect("it has that many elements")
}

fn matrix_mut<T>(data: &mut [T], rows: usize, columns: usize) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape((rows, columns), data).expect("it has that many elements")
}

fn multiply<T: Float>(a: ArrayView2<T>, b: ArrayView2<T>, beta: T, c: ArrayViewMut2<T>) {
    gemm(T::one(), a, b, beta, c).expect("the matrices fit");
}

/// One group's columns, and its number of filters.
fn group(geometry: &ConvolutionGeometry) -> (Columns, usize) {
    let columns = Columns { channels: geometry.channels / geometry.groups, axes: geometry.axes };
    (columns, geometry.filters / geometry.groups)
}

pub fn convolve<T: Float>(geometry: &ConvolutionGeometry, data: &[T], weight: &[T], out: &mut [T]) {
    let (columns, filters) = group(geometry);
    let (rows, windows, size) = (columns.rows(), columns.windows(), columns.image_size());
    parallel::rows(out, filters * windows, filters * windows * rows, |index, out| {
        let weight = matrix(weight, index % geometry.groups, filters, rows);
        let mut out = matrix_mut(out, filters, windows);
        columns.blocks(|block, room| {
            columns.gather(&data[index * size..][..size], block.clone(), room);
            let patches = matrix(room, 0, rows, block.len());
            multiply(weight, patches, T::zero(), out.slice_mut(s![.., block]));
        });
    });
}

pub fn data_gradient<T: Float>(
    geometry: &ConvolutionGeometry,
    head: &[T],
    weight: &[T],
    out: &mut [T],
) {
    let (columns, filters) = group(geometry);
    let (rows, windows) = (columns.rows(), columns.windows());
    parallel::rows(out, columns.image_size(), filters * windows * rows, |index, image| {
        let weight = matrix(weight, index % geometry.groups, filters, rows);
        let head = matrix(head, index, filters, windows);
        image.fill(T::zero());
        columns.blocks(|block, room| {
            let patches = matrix_mut(room, rows, block.len());
            multiply(weight.t(), head.slice(s![.., block.clone()]), T::zero(), patches);
            columns.scatter(room, block, image);
        });
    });
}

/// As `Array2::from_elem`, but a lack of memory is an error.
pub fn filled_matrix<T: Clone>(shape: (usize, usize), value: T) -> ndarray::Array2<T> {
    let elements = scratch::filled(value, shape.0.saturating_mul(shape.1));
    ndarray::Array2::from_shape_vec(shape, elements).expect("there are that many elements")
}

pub fn weight_gradient<T: Float>(
    geometry: &ConvolutionGeometry,
    head: &[T],
    data: &[T],
    out: &mut [T],
) {
    let (columns, filters) = group(geometry);
    let (rows, windows, size) = (columns.rows(), columns.windows(), columns.image_size());
    let shards = geometry.batch.clamp(1, SHARDS);
    parallel::rows(out, filters * rows, geometry.batch * filters * windows * rows, |group, out| {
        let parts = parallel::map(shards, |shard| {
            let mut part = filled_matrix((filters, rows), T::zero());
            for image in (shard..geometry.batch).step_by(shards) {
                let index = image * geometry.groups + group;
                let head = matrix(head, index, filters, windows);
                columns.blocks(|block, room| {
                    columns.gather(&data[index * size..][..size], block.clone(), room);
                    let patches = matrix(room, 0, rows, block.len());
                    multiply(head.slice(s![.., block]), patches.t(), T::one(), part.view_mut());
                });
            }
            part
        });
        out.fill(T::zero());
        for part in parts {
            out.iter_mut().zip(part).for_each(|(total, x)| *total += x);
        }
    });
}

#[cfg(test)]
mod tests {
    use remx_nn_spec::Window;
    use remx_sdk::Stream;
    use remx_sdk::rand::{Rng, SeedableRng};

    use super::*;

    /// Convolution is bilinear, so all three pairings of data, weight and head are one number.
    #[test]
    fn the_gradients_are_the_adjoints_of_the_convolution() {
        let mut random = Stream::seed_from_u64(1);
        for _ in 0..40 {
            let rank = random.random_range(1..=3);
            let mut draw = |range: Range<usize>| -> Vec<usize> {
                (0..rank).map(|_| random.random_range(range.clone())).collect()
            };
            let (kernel, stride, dilate, pad) = (draw(1..4), draw(1..4), draw(1..3), draw(0..4));
            let axes = Window { kernel, stride, dilate, pad }.over(&draw(5..14)).unwrap();
            let geometry =
                ConvolutionGeometry { batch: 5, channels: 12, filters: 4, groups: 2, axes };
            let all = Columns { channels: 12, axes };
            let [data, weight, head] = [5 * all.image_size(), 2 * all.rows(), 20 * all.windows()]
                .map(|size| (0..size).map(|_| random.random_range(-3..4).into()).collect());
            let [mut data_grad, mut weight_grad, mut out]: [Vec<f64>; 3] =
                [&data, &weight, &head].map(Vec::clone);
            convolve(&geometry, &data, &weight, &mut out);
            data_gradient(&geometry, &head, &weight, &mut data_grad);
            weight_gradient(&geometry, &head, &data, &mut weight_grad);
            let dot = |a: &[f64], b: &[f64]| crate::sums::sum_pairs(a, b, |a, b| a * b);
            assert_eq!(dot(&out, &head), dot(&data, &data_grad), "{geometry:?}");
            assert_eq!(dot(&out, &head), dot(&weight, &weight_grad), "{geometry:?}");
        }
    }
}
