//! A 1x1 convolution of NCHW images, as `[filter][channel] * [channel][pixel]`.
//!
//! Its vectors lie along the pixels. So nothing is transposed, and the weights are read as they lie.

use std::ops::Range;

use remx_sdk::simd::{Level, vectorized};

use super::epilogue::Floats;
use super::product::Product;
use super::windows::Windows;
use super::{Convolution, Epilogue};
use crate::matrix::Matrix;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, Shared, address, cells, unravel};

/// The filters whose results are still in the first-level cache when their bias is added.
const BLOCK_FILTERS: usize = 16 * TILE_ROWS;

/// Whether it is such a convolution, with planes that nearly fill whole panels.
pub fn suits(level: Level, conv: &Convolution) -> bool {
    let plane = conv.output_plane();
    (conv.groups, conv.taps(), conv.height.pad, conv.width.pad) == (1, 1, 0, 0)
        && plane >= level.panel_width()
        && 8 * plane.next_multiple_of(level.lanes()) <= 9 * plane
}

pub fn run(
    level: Level,
    conv: &Convolution,
    [data, weight]: [&[f32]; 2],
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    conv.check(data, weight, out);
    let _flushing = crate::subnormals::flush();
    let Convolution { batch, channels, filters, .. } = *conv;
    let (threads, plane, lanes) = (conv.threads(), conv.output_plane(), level.lanes());
    let (vectors, count) = (plane.div_ceil(lanes), plane.div_ceil(level.panel_width()));
    let blocks = Blocks::about(filters, threads.div_ceil(batch * count), TILE_ROWS);
    let (extents, out) = ([batch, count, blocks.count()], Shared::new(out));
    tasks::run(threads, extents.iter().product(), |task| {
        let [image, index, block] = unravel(task, extents);
        let [start, end] = [index, index + 1].map(|it| plane.min(it * vectors / count * lanes));
        let width = (end - start).next_multiple_of(lanes);
        let panel =
            pack(level, conv, &data[image * channels * conv.input_plane()..], start..end, width);
        // SAFETY: only the address is taken.
        let out = address(unsafe { out.cells() });
        let (sink, block) = (&Floats::new(out, Epilogue::NOTHING), blocks.get(block));
        for own in Blocks::of(block.len(), BLOCK_FILTERS).iter() {
            let own = block.start + own.start..block.start + own.end;
            let rows =
                Windows::of_pixels(&weight[own.start * channels..own.end * channels], channels);
            let first = (image * filters + own.start) * plane + start;
            let product = Product {
                upcoming: Some(weight[own.end * channels..].as_ptr()),
                first,
                out_step: plane,
                ..rows.plain_product(0..channels, &panel, 0..end - start, sink)
            };
            // SAFETY: each run is one filter, and these pixels of their planes belong to this task alone.
            unsafe { product.run(level) };
            let Some(bias) = bias else { continue };
            vectorized!(level, _s => for (row, bias) in bias[own].iter().enumerate() {
                // SAFETY: as above.
                let sums = unsafe { std::slice::from_raw_parts_mut(out.add(first + row * plane), end - start) };
                sums.iter_mut().for_each(|sum| *sum += bias);
            });
        }
    });
}

/// The data of some output `pixels` of the image that starts `data`, as a row for each channel.
fn pack(
    level: Level,
    conv: &Convolution,
    data: &[f32],
    pixels: Range<usize>,
    width: usize,
) -> Scratch {
    let Convolution { channels, height, width: across, .. } = *conv;
    let mut panel = Scratch::new(channels * width);
    if pixels.len() < width {
        panel.fill(0.0);
    }
    // Without strides all rows are one.
    let columns = if conv.is_pointwise() { conv.output_plane() } else { across.output() };
    let mut first = pixels.start;
    while first < pixels.end {
        let (row, column) = (first / columns, first % columns);
        let count = (columns - column).min(pixels.end - first);
        let from = &data[row * height.stride * across.input + column * across.stride..];
        let run = Matrix::new(from, [channels, count], [conv.input_plane(), across.stride]);
        for block in Blocks::of(channels, count).iter() {
            let to = cells(&mut panel[block.start * width + first - pixels.start..]);
            run.block(block, 0..count).copy_to(level, to, width);
        }
        first += count;
    }
    panel
}
