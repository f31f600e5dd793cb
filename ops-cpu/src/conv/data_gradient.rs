//! The data gradient: `[pixel][filter] * [filter][tap, channel]`, added into a channels-last patch.
//!
//! Unlike a convolution with mirrored weights, this multiplies no zeros, whatever the stride.

use std::ops::Range;

use super::Convolution;
use super::patch::{Tiling, shifted};
use crate::matrix::microkernel::{Offsets, PanelProduct, panel_depth};
use crate::matrix::{Matrix, Prefetch};
use crate::scratch::{Scratch, spread};
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared, cells, unravel};

const TILE_PIXELS: usize = 192;
/// A patch of this many channels stays in the second-level cache.
const TASK_CHANNELS: usize = 64;

/// One panel of weights: values that are neighbours in a channels-last window.
struct Strip {
    /// Its distance from the start of the window.
    offset: usize,
    /// Its positions in `[tap][channel]` order.
    columns: Range<usize>,
}

pub fn run(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    weight: &[f32],
    data_grad: &mut [f32],
) {
    let (threads, width, taps) = (conv.threads(), level.panel_width(), conv.taps());
    let tiling = Tiling::new(conv, TILE_PIXELS);
    // A lone image is shared out by channels, in a way that does not follow the number of threads.
    let limit =
        if tiling.image_blocks() * conv.groups < 4 { TASK_CHANNELS / 2 } else { TASK_CHANNELS };
    let count = conv.group_channels().div_ceil(limit);
    let channels =
        Blocks::about(conv.group_channels(), count, if count > 1 { level.lanes() } else { 1 });
    let filters = Blocks::up_to(conv.group_filters(), panel_depth(level));
    let pixel_offsets = tiling.pixel_offsets(channels.size);
    let strips = strips(conv, &tiling, channels.size, width);

    // The panels are `[group][channel block][strip][filter][column]`.
    let (panel_len, window) = (filters.len * width, channels.len * taps);
    let block_len = strips.len() * panel_len;
    let mut packed = Scratch::new(conv.groups * channels.count() * block_len);
    tasks::for_each_chunk(
        tasks::threads_for(2 * packed.len()),
        &mut packed,
        block_len,
        |index, panels| {
            let [group, block] = unravel(index, [conv.groups, channels.count()]);
            let first = channels.get(block).start;
            // Columns that have no channel keep this offset, which is out of range, and become zero.
            let mut sources = vec![window; strips.len() * width];
            for (sources, strip) in sources.chunks_mut(width).zip(&strips) {
                for (source, column) in sources.iter_mut().zip(strip.columns.clone()) {
                    *source = (first + column % channels.size) * taps + column / channels.size;
                }
            }
            // Filter by filter, so that each line of the weights is fetched once.
            let own = weight[group * filters.len * window..].chunks(window).take(filters.len);
            for (row, filter) in own.enumerate() {
                for (panel, sources) in panels.chunks_mut(panel_len).zip(sources.chunks(width)) {
                    for (value, &source) in panel[row * width..].iter_mut().zip(sources) {
                        *value = filter.get(source).copied().unwrap_or(0.0);
                    }
                }
            }
        },
    );

    let extents = [conv.groups, channels.count(), tiling.image_blocks()];
    let data_grad = Shared::new(data_grad);
    tasks::run(threads, extents.iter().product(), |task| {
        let [group, block, image_block] = unravel(task, extents);
        let panels = &packed[(group * channels.count() + block) * block_len..][..block_len];
        let block = shifted(&channels.get(block), group * channels.len);
        let (images, tiles) = tiling.image_block(image_block);
        for image in images {
            let start = (image * conv.channels + block.start) * conv.input_plane();
            // SAFETY: these channels of these images belong to this task alone.
            unsafe { data_grad.part(start, block.len() * conv.input_plane()) }.fill(0.0);
        }
        let grad_step = spread(tiling.tile_len());
        let mut grads = Scratch::new(filters.size * grad_step);
        let mut sums = Scratch::new(tiling.patch_len() * channels.size);
        let mut patch = Scratch::new(channels.size * tiling.channel_step());
        for tile in tiles.map(|index| tiling.tile(index)) {
            sums.fill(0.0);
            for depth in filters.iter() {
                for (pixel, block) in
                    tiling.output_blocks(&tile, out_grad, shifted(&depth, group * filters.len))
                {
                    block.copy_to(level, cells(&mut grads[pixel..]), grad_step);
                }
                for (strip, panel) in strips.iter().zip(panels.chunks(panel_len)) {
                    PanelProduct {
                        left: &grads,
                        left_rows: Offsets::strided(tile.len(), 1),
                        left_columns: Offsets::strided(depth.len(), grad_step),
                        panel: &panel[depth.start * width..],
                        panel_step: width,
                        columns: strip.columns.len(),
                        out: cells(&mut sums[strip.offset..]),
                        out_rows: pixel_offsets.get(0..tile.len()),
                        alpha: 1.0,
                        beta: 1.0,
                        bias: None,
                        upcoming: &Prefetch::new(
                            panel.as_ptr().wrapping_add(panel_len + depth.start * width),
                            [1, depth.len() * width],
                            [0, 1],
                            tile.len(),
                        ),
                    }
                    .run(level);
                }
            }
            let by_channel =
                Matrix::row_major(&sums, [tiling.patch_len(), block.len()], channels.size)
                    .transposed();
            by_channel.copy_to(level, cells(&mut patch), tiling.channel_step());
            // SAFETY: these channels of these images belong to this task alone.
            unsafe { tiling.scatter(level, &tile, &patch, block.clone(), &data_grad) };
        }
    });
}

/// Where it can, a strip runs on from one tap to the next, so that few channels still fill vectors.
fn strips(conv: &Convolution, tiling: &Tiling, channels: usize, width: usize) -> Vec<Strip> {
    let joined = if tiling.has_adjacent_taps() { conv.width.kernel } else { 1 };
    let runs = tiling.tap_offsets().enumerate().step_by(joined);
    runs.flat_map(|(tap, offset)| {
        Blocks::of(joined * channels, width).iter().map(move |part| Strip {
            offset: offset * channels + part.start,
            columns: shifted(&part, tap * channels),
        })
    })
    .collect()
}
