//! Any convolution as `[pixel][window] * [window][filter]`, with the windows read where they lie.

use std::ops::Range;

use super::Layer;
use super::panels::Panels;
use super::tile::Product;
use crate::conv::{Axis, Convolution};
use crate::matrix::Matrix;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared, address};

/// The pixels of a task have about this many values, which stay in the second-level cache.
const TASK_VALUES: usize = 64 << 10;
const TASK_PIXELS: [usize; 2] = [54, 192];
/// A core reads this many weights from memory in a cycle.
const STREAMED_PER_CYCLE: usize = 2;

/// Roughly the cycles for this many multiplications by weights that come from memory.
pub fn product_cost(level: Level, products: usize, weights: usize) -> usize {
    let (computing, reading) = (products / (2 * level.lanes()), weights / STREAMED_PER_CYCLE);
    computing.max(reading) + computing.min(reading) / 4
}

pub fn cost(level: Level, conv: &Convolution) -> usize {
    let weights = conv.filters * conv.group_channels() * conv.taps();
    product_cost(level, weights.saturating_mul(conv.batch * conv.output_plane()), weights)
}

fn panels(level: Level, conv: &Convolution) -> Panels {
    Panels::new(level, conv.groups, conv.group_filters(), conv.taps() * conv.group_channels())
}

/// A panel's rows are `[tap][channel]`.
pub fn pack(level: Level, conv: &Convolution, weight: &[f32]) -> Scratch {
    let (channels, taps) = (conv.group_channels(), conv.taps());
    panels(level, conv).pack(|panel, packed| {
        for (tap, rows) in packed.chunks_mut(channels * panel.width).enumerate() {
            let from = &weight[panel.filters.start * channels * taps + tap..];
            let shape = [channels, panel.filters.len()];
            Matrix::new(from, shape, [taps, channels * taps]).pack(level, rows, panel.width);
        }
    })
}

/// Where the windows of some pixels lie.
struct Windows {
    runs: Vec<*const f32>,
    per_pixel: usize,
    /// The values of a run that one group reads.
    length: usize,
    /// Zeros for the padding, and then copies of the runs that are partly padding.
    _padding: Vec<f32>,
}

impl Windows {
    fn new(conv: &Convolution, data: &[f32], pixels: Range<usize>) -> Self {
        let Convolution { channels, height, width, .. } = *conv;
        // With few channels, the taps of a row make one run.
        let joins = conv.groups == 1 && width.dilation == 1 && channels < 32;
        let (across, joined) = if joins { (1, width.kernel) } else { (width.kernel, 1) };
        let (per_pixel, whole) = (height.kernel * across, joined * channels);
        let copies = if joined > 1 && width.pad > 0 { pixels.len() * per_pixel } else { 0 };
        let mut padding = Vec::with_capacity((1 + copies) * whole);
        padding.resize(if height.pad + width.pad > 0 { whole } else { 0 }, 0.0);

        let mut runs = Vec::with_capacity(pixels.len() * per_pixel);
        let (rows, columns) = (height.output(), width.output());
        let [mut image, mut y, mut x] = tasks::unravel(pixels.start, [conv.batch, rows, columns]);
        // A place before the image wraps around to one far beyond it.
        let place = |axis: &Axis, index: usize, tap: usize| {
            (index * axis.stride + tap * axis.dilation).wrapping_sub(axis.pad)
        };
        let offsets: Vec<usize> = (0..per_pixel)
            .map(|run| {
                (run / across * height.dilation * width.input + run % across * width.dilation)
                    * channels
            })
            .collect();
        let [whole_rows, whole_columns] = [height, width].map(|axis| axis.whole_windows());
        let mut left = pixels.len();
        while left > 0 {
            let mut count = 1;
            if whole_rows.contains(&y) && whole_columns.contains(&x) {
                count = left.min(whole_columns.end - x);
                let row = image * height.input + place(&height, y, 0);
                let first = data[(row * width.input + place(&width, x, 0)) * channels..].as_ptr();
                let corners = (0..count).map(|i| first.wrapping_add(i * width.stride * channels));
                match per_pixel {
                    1 => runs.extend(corners),
                    _ => corners
                        .for_each(|at| runs.extend(offsets.iter().map(|&by| at.wrapping_add(by)))),
                }
            } else {
                for row in (0..height.kernel).map(|tap| place(&height, y, tap)) {
                    let pixel = |column| {
                        &data[((image * height.input + row) * width.input + column) * channels..]
                    };
                    for column in (0..across).map(|tap| place(&width, x, tap)) {
                        runs.push(if row >= height.input || joined == 1 && column >= width.input {
                            padding.as_ptr()
                        } else if column < width.input && column + joined <= width.input {
                            pixel(column).as_ptr()
                        } else {
                            // The capacity suffices, so earlier addresses stay valid.
                            let start = padding.len();
                            for column in (0..joined).map(|tap| column.wrapping_add(tap)) {
                                match column < width.input {
                                    true => padding.extend_from_slice(&pixel(column)[..channels]),
                                    false => padding.resize(padding.len() + channels, 0.0),
                                }
                            }
                            padding.as_ptr().wrapping_add(start)
                        });
                    }
                }
            }
            (image, y, x) = match (y + 1 == rows, x + count == columns) {
                (true, true) => (image + 1, 0, 0),
                (false, true) => (image, y + 1, 0),
                _ => (image, y, x + count),
            };
            left -= count;
        }
        Self { runs, per_pixel, length: whole / conv.groups, _padding: padding }
    }
}

pub fn run(level: Level, Layer { conv, data, weights, finish }: &Layer, out: &mut [f32]) {
    let (panels, threads) = (panels(level, conv), conv.threads());
    assert_eq!(weights.len(), panels.len());
    // A thread that keeps its pixels from layer to layer reads nothing that another has written.
    let count = conv.batch * conv.output_plane();
    let by_pixels = count >= threads * TASK_PIXELS[0] || data.len() + out.len() > weights.len();
    let most = (TASK_VALUES / conv.channels).clamp(2 * TASK_PIXELS[0], TASK_PIXELS[1]);
    let mut blocks = count.div_ceil(if by_pixels { most } else { TASK_PIXELS[1] });
    if by_pixels || panels.count() < 2 * threads {
        blocks = blocks.next_multiple_of(threads);
    }
    let pixels = Blocks::about(count, blocks, if blocks > 8 * threads { TILE_ROWS } else { 1 });
    let wanted = if threads > 1 { 8 * threads } else { 1 };
    let strips = Blocks::about(panels.count(), wanted.div_ceil(pixels.count()), 1);

    let out = Shared::new(out);
    tasks::run(threads, pixels.count() * strips.count(), |task| {
        let (block, strip) = match by_pixels {
            true => (task / strips.count(), task % strips.count()),
            false => (task % pixels.count(), task / pixels.count()),
        };
        let pixels = pixels.get(block);
        let windows = Windows::new(conv, data, pixels.clone());
        for panel in strips.get(strip).map(|index| panels.get(index)) {
            // SAFETY: each run has all groups' values, and these filters of these pixels belong to
            // this task alone.
            unsafe {
                Product {
                    runs: &windows.runs,
                    runs_per_row: windows.per_pixel,
                    part: panel.group * windows.length..(panel.group + 1) * windows.length,
                    panel: &weights[panel.place],
                    out: address(out.cells()),
                    first: pixels.start * conv.filters + panel.filters.start,
                    filters: panel.filters,
                    out_step: conv.filters,
                    finish: Some(finish),
                }
                .run(level)
            }
        }
    });
}
