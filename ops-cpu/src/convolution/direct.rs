//! Any convolution as `[pixel][window] * [window][filter]`, with the windows read where they lie.

use std::ops::Range;

use remx_sdk::simd::Level;

use super::epilogue::Floats;
use super::panels::{Panel, PanelSource, Panels};
use super::patch::{Layout, Patch, Tiles};
use super::product::{Product, Sink};
use super::windows::Windows;
use super::{Convolution, Filters, Method, Operands};
use crate::matrix::Matrix;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

/// The pixels of a task have about this many values, which stay in the second-level cache.
const TASK_VALUES: usize = 64 << 10;
const TASK_PIXELS: [usize; 2] = [54, 192];
/// With fewer channels in a group, the windows are read from patches of up to so many pixels.
const FEW_CHANNELS: usize = 32;
const PATCH_PIXELS: usize = 768;
/// A core reads this many weights from memory in a cycle.
const STREAMED_PER_CYCLE: usize = 2;

/// Up to so many pixels pass each panel in one go, so that it need not be packed beforehand.
const ONE_BLOCK_PIXELS: usize = 256;
/// The values of a window that are reordered together, in the first-level cache.
const PACKED_ROWS: usize = 288;

/// Roughly the cycles for this many multiplications by weights that come from memory.
pub fn product_cost(level: Level, products: usize, weights: usize, counts_packing: bool) -> usize {
    let (computing, reading) = (products / (2 * level.lanes()), weights / STREAMED_PER_CYCLE);
    match counts_packing {
        true => computing + reading,
        false => computing.max(reading) + computing.min(reading) / 4,
    }
}

pub fn cost(level: Level, conv: &Convolution, counts_packing: bool) -> usize {
    let weights = conv.filters * conv.group_channels() * conv.taps();
    let products = weights.saturating_mul(conv.batch * conv.output_plane());
    product_cost(level, products, weights, counts_packing)
}

pub fn is_one_block(conv: &Convolution) -> bool {
    conv.batch * conv.output_plane() <= ONE_BLOCK_PIXELS.min(4 * conv.filters)
}

pub fn panels(level: Level, conv: &Convolution) -> Panels {
    Panels::new(level, conv.groups, conv.group_filters(), conv.taps() * conv.group_channels())
}

pub fn pack(level: Level, conv: &Convolution, filters: Filters) -> Scratch {
    panels(level, conv)
        .pack(|panel, packed| fill(level, conv, filters, (panel, 0..conv.group_channels()), packed))
}

/// A panel's rows are `[tap][channel]`.
fn fill(
    level: Level,
    conv: &Convolution,
    filters: Filters,
    (panel, own): (&Panel, Range<usize>),
    packed: &mut [f32],
) {
    let (channels, taps, width) = (own.len(), conv.taps(), panel.width);
    if taps == 1 {
        return filters.copy_to(level, conv, [&panel.filters, &own], (packed, width));
    }
    for block in Blocks::of(channels, PACKED_ROWS / taps).iter() {
        let mut kernels = Scratch::new(block.len() * taps * width);
        let given = own.start + block.start..own.start + block.end;
        filters.copy_to(level, conv, [&panel.filters, &given], (&mut kernels, width));
        for (tap, rows) in packed.chunks_mut(channels * width).enumerate() {
            let (from, to) = (filters.place(tap, taps) * width, block.start * width);
            let own = Matrix::row_major(&kernels[from..], [block.len(), width], taps * width);
            own.pack(level, &mut rows[to..], width);
        }
    }
}

/// What is done to the data as it is read.
#[derive(Clone, Copy)]
pub enum Prologue<'a> {
    /// It is in NCHW.
    Transpose,
    /// It is multiplied by a factor for each image and channel. The convolution must be pointwise.
    Gate(&'a [f32]),
}

pub fn run(
    level: Level,
    threads: usize,
    operands: &Operands,
    prologue: Option<Prologue>,
    out: &mut [f32],
) {
    let Operands { conv, data, filters, weights, epilogue } = operands;
    let fill = |panel: &Panel, channels, packed: &mut [f32]| {
        fill(level, conv, *filters, (panel, channels), packed)
    };
    let source = weights.source(*filters, &fill);
    let sink = Floats::new(out.as_mut_ptr(), *epilogue);
    let blank = if weights.method == Method::Padded { -0.0 } else { 0.0 };
    // SAFETY: the caller has checked the sizes, and the output is borrowed.
    unsafe { multiply_in(level, threads, conv, (data, blank, prologue), source, &sink) }
}

/// The NHWC data comes with the value of its padding, which may be skipped if all its bits are 0.
///
/// # Safety
/// The data must have the convolution's size, and the sink room for all results. See also
/// [`Product::run`].
pub unsafe fn multiply(
    level: Level,
    threads: usize,
    conv: &Convolution,
    (data, blank): (&[f32], f32),
    weights: PanelSource,
    sink: &(impl Sink + Sync),
) {
    // SAFETY: the caller's promise.
    unsafe { multiply_in(level, threads, conv, (data, blank, None), weights, sink) }
}

/// # Safety
/// As for [`multiply`].
unsafe fn multiply_in(
    level: Level,
    threads: usize,
    conv: &Convolution,
    (data, blank, prologue): (&[f32], f32, Option<Prologue>),
    weights: PanelSource,
    sink: &(impl Sink + Sync),
) {
    let panels = panels(level, conv);
    // A thread that keeps its pixels from layer to layer reads nothing that another has written.
    let count = conv.batch * conv.output_plane();
    let by_pixels =
        count >= threads * TASK_PIXELS[0] || count * (conv.channels + conv.filters) > panels.len();
    let most = (TASK_VALUES / conv.channels).clamp(2 * TASK_PIXELS[0], TASK_PIXELS[1]);
    let mut blocks = count.div_ceil(if by_pixels { most } else { TASK_PIXELS[1] });
    if by_pixels || panels.count() < 2 * threads {
        blocks = blocks.next_multiple_of(threads);
    }
    if matches!(weights, PanelSource::Deferred(..)) && is_one_block(conv) {
        // Each block packs the panels again, which pays only for threads that would be idle.
        blocks = (threads / panels.count()).clamp(1, count.div_ceil(TASK_PIXELS[0]));
    }
    let pixels = Blocks::about(count, blocks, if blocks > 8 * threads { TILE_ROWS } else { 1 });
    // Each task applies a gate to its pixels, whatever share of the filters it has.
    let each = if matches!(prologue, Some(Prologue::Gate(_))) { 1 } else { 8 };
    let wanted = if threads > 1 { each * threads } else { 1 };
    let has_few_channels = conv.group_channels() < FEW_CHANNELS && conv.taps() > 1;
    let tiles = (has_few_channels || matches!(prologue, Some(Prologue::Transpose))).then(|| {
        let most = PATCH_PIXELS.min(TASK_VALUES / conv.channels).min(count / wanted);
        Tiles::new(conv.output_size(), most.max(pixels.size), 1)
    });
    let blocks = tiles.as_ref().map_or(pixels.count(), Tiles::count);
    let strips = Blocks::about(panels.count(), wanted.div_ceil(blocks), 1);

    tasks::run(threads, blocks * strips.count(), |task| {
        let (block, strip) = match by_pixels {
            true => (task / strips.count(), task % strips.count()),
            false => (task % blocks, task / blocks),
        };
        let tile = tiles.as_ref().map(|tiles| tiles.get(block));
        let pixels =
            tile.as_ref().map_or_else(|| pixels.get(block), |it| it.pixels(conv.output_size()));
        let windows = match (&tile, prologue) {
            (_, Some(Prologue::Gate(gates))) => {
                Windows::gated(level, conv, [data, gates], pixels.clone())
            }
            (Some(tile), Some(Prologue::Transpose)) => Windows::in_planes(level, conv, tile, data),
            (Some(tile), None) => {
                let (own, mut patch) = Patch::under(level, Layout::Nhwc, conv, tile);
                patch.blank = blank;
                Windows::in_patch(&own, &patch, data)
            }
            (None, _) => Windows::in_place(conv, data, blank, pixels.clone()),
        };
        for panel in strips.get(strip).map(|index| panels.get(index)) {
            weights.with(&panel, conv, |packed, upcoming| {
                let (first, upcoming) = (
                    pixels.start * conv.filters + panel.filters.start,
                    upcoming.map(<[f32]>::as_ptr),
                );
                let product =
                    Product { first, upcoming, ..windows.product(conv, &panel, packed, sink) };
                // SAFETY: each run has all groups' values, and these filters of these pixels belong
                // to this task alone.
                unsafe { product.run(level) }
            });
        }
        // SAFETY: as above.
        unsafe { sink.finish(pixels, panels.filters(strips.get(strip))) }
    });
}
