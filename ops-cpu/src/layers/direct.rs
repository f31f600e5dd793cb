//! Any convolution as `[pixel][window] * [window][filter]`, with the windows read where they lie.

use super::Layer;
use super::finish::Floats;
use super::panels::Panels;
use super::tile::{Product, Sink};
use super::windows::Windows;
use crate::conv::Convolution;
use crate::matrix::Matrix;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks};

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

pub fn panels(level: Level, conv: &Convolution) -> Panels {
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

/// The padding has the value `blank`.
pub fn run(level: Level, layer: &Layer, blank: f32, out: &mut [f32]) {
    let Layer { conv, data, weights, finish, .. } = layer;
    let sink = Floats { out: out.as_mut_ptr(), finish };
    // SAFETY: the caller has checked the sizes, and the output is borrowed.
    unsafe { multiply(level, conv, (data, blank), weights, &sink) }
}

/// The data comes with the value of its padding, which may be skipped if all its bits are 0.
///
/// # Safety
/// The data must have the convolution's size, and the sink room for all results. See also
/// [`Product::run`].
pub unsafe fn multiply(
    level: Level,
    conv: &Convolution,
    data: (&[f32], f32),
    weights: &[f32],
    sink: &(impl Sink + Sync),
) {
    let (panels, threads) = (panels(level, conv), conv.threads());
    assert_eq!(weights.len(), panels.len());
    // A thread that keeps its pixels from layer to layer reads nothing that another has written.
    let count = conv.batch * conv.output_plane();
    let by_pixels =
        count >= threads * TASK_PIXELS[0] || count * (conv.channels + conv.filters) > weights.len();
    let most = (TASK_VALUES / conv.channels).clamp(2 * TASK_PIXELS[0], TASK_PIXELS[1]);
    let mut blocks = count.div_ceil(if by_pixels { most } else { TASK_PIXELS[1] });
    if by_pixels || panels.count() < 2 * threads {
        blocks = blocks.next_multiple_of(threads);
    }
    let pixels = Blocks::about(count, blocks, if blocks > 8 * threads { TILE_ROWS } else { 1 });
    let wanted = if threads > 1 { 8 * threads } else { 1 };
    let strips = Blocks::about(panels.count(), wanted.div_ceil(pixels.count()), 1);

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
                    zeros: if data.1.to_bits() == 0 {
                        windows.padding.as_ptr()
                    } else {
                        std::ptr::null()
                    },
                    first: pixels.start * conv.filters + panel.filters.start,
                    filters: panel.filters,
                    out_step: conv.filters,
                    sink,
                }
                .run(level)
            }
        }
    });
}
