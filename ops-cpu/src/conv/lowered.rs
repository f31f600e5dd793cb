//! The gradients for few pixels and large weights, as plain matrix products with all windows.
//!
//! The weights and their gradient are used where they lie, which matters more here than the copy
//! of the windows.

use super::Convolution;
use crate::matrix::{Gemm, Matrix, gemm, transpose};
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared, unravel};

const MOST_PIXELS: usize = 512;
const LEAST_FILTERS: usize = 128;

pub fn suits(conv: &Convolution) -> bool {
    let pixels = conv.batch * conv.output_plane();
    conv.groups == 1 && conv.filters >= LEAST_FILTERS && pixels <= MOST_PIXELS.min(2 * conv.filters)
}

/// For each pixel of an output, its taps that are inside the input, and their places in a plane.
fn taps_inside(conv: &Convolution) -> Vec<Vec<(usize, usize)>> {
    let Convolution { height, width, .. } = *conv;
    let of_pixel = |pixel| {
        let [y, x] = unravel(pixel, [height.output(), width.output()]);
        let row = move |down| {
            let row = y * height.stride + down * height.dilation - height.pad;
            let column = move |across| x * width.stride + across * width.dilation - width.pad;
            width
                .taps_inside(x)
                .map(move |i| (down * width.kernel + i, row * width.input + column(i)))
        };
        height.taps_inside(y).flat_map(row).collect()
    };
    (0..conv.output_plane()).map(of_pixel).collect()
}

/// The head gradient as `[pixel][filter]`.
fn by_pixel(level: Level, conv: &Convolution, out_grad: &[f32]) -> Scratch {
    let mut heads = Scratch::new(out_grad.len());
    transpose(level, out_grad, [conv.filters, conv.output_plane()], &mut heads);
    heads
}

fn multiply(level: Level, a: Matrix, b: Matrix, out: &mut [f32]) {
    gemm(level, &Gemm { a, b, alpha: 1.0, beta: 0.0, bias: None }, out, b.shape()[1]);
}

pub fn weight_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    data: &[f32],
    weight_grad: &mut [f32],
) {
    let (pixels, window) = (conv.batch * conv.output_plane(), conv.channels * conv.taps());
    let (inside, mut windows) = (taps_inside(conv), Scratch::new(pixels * window));
    let (plane, taps) = (conv.input_plane(), conv.taps());
    tasks::for_each_chunk(
        tasks::threads_for(windows.len()),
        &mut windows,
        window,
        |pixel, values| {
            let (image, own) = (
                &data[pixel / inside.len() * conv.channels * plane..],
                &inside[pixel % inside.len()],
            );
            if own.len() < taps {
                values.fill(0.0);
            }
            for (values, plane) in values.chunks_mut(taps).zip(image.chunks(plane)) {
                own.iter().for_each(|&(tap, place)| values[tap] = plane[place]);
            }
        },
    );
    let heads = by_pixel(level, conv, out_grad);
    let heads = Matrix::row_major(&heads, [pixels, conv.filters], conv.filters).transposed();
    multiply(level, heads, Matrix::row_major(&windows, [pixels, window], window), weight_grad);
}

pub fn data_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    weight: &[f32],
    data_grad: &mut [f32],
) {
    let (pixels, window) = (conv.batch * conv.output_plane(), conv.channels * conv.taps());
    let (heads, mut windows) = (by_pixel(level, conv, out_grad), Scratch::new(pixels * window));
    let heads = Matrix::row_major(&heads, [pixels, conv.filters], conv.filters);
    multiply(level, heads, Matrix::row_major(weight, [conv.filters, window], window), &mut windows);

    let (inside, plane, taps) = (taps_inside(conv), conv.input_plane(), conv.taps());
    let channels = Blocks::of(conv.channels, 64);
    let (extents, data_grad) = ([conv.batch, channels.count()], Shared::new(data_grad));
    tasks::run(tasks::threads_for(windows.len()), extents.iter().product(), |task| {
        let [image, block] = unravel(task, extents);
        let block = channels.get(block);
        // SAFETY: these channels of this image belong to this task alone.
        let planes = unsafe {
            data_grad.part((image * conv.channels + block.start) * plane, block.len() * plane)
        };
        planes.fill(0.0);
        for (pixel, own) in (image * inside.len()..).zip(&inside) {
            let values = windows[pixel * window + block.start * taps..].chunks(taps);
            for (plane, values) in planes.chunks_mut(plane).zip(values) {
                own.iter().for_each(|&(tap, place)| plane[place] += values[tap]);
            }
        }
    });
}
