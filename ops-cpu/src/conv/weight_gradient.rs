//! The weight gradient: `[window][pixel] * [pixel][filter]`, summed over all tiles.

use super::Convolution;
use super::patch::{Tiling, shifted};
use crate::matrix::microkernel::{Offsets, PanelProduct, panel_depth};
use crate::matrix::{Matrix, Prefetch};
use crate::rows;
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared, cells, unravel};

/// A task's sums for this many window values and filters stay in the second-level cache.
const TASK_WINDOW: usize = 576;
const TASK_FILTERS: usize = 64;
/// The tiles are cut into shares, each with sums of its own, until there are this many tasks.
/// It does not follow the number of threads, so that the result does not either.
const TASKS: usize = 32;
/// A share covers at least this many pixels, to be worth its sums.
const SHARE_PIXELS: usize = 512;
/// The terms are many and mostly cancel. Adding them in runs of this many pixels loses less to rounding.
pub const RUN_PIXELS: usize = 72;

pub fn run(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    data: &[f32],
    weight_grad: &mut [f32],
    bias_grad: Option<&mut [f32]>,
) {
    let (width, taps) = (level.panel_width(), conv.taps());
    let tiling = Tiling::new(conv, panel_depth(level));
    let channels = Blocks::up_to(conv.group_channels(), TASK_WINDOW / taps);
    let (pixel_offsets, window_offsets) =
        (tiling.pixel_offsets(1), tiling.window_offsets(channels.size));
    let strips = Blocks::of(conv.group_filters(), width);
    let task_strips = Blocks::up_to(strips.count(), TASK_FILTERS / width);
    let blocks = conv.groups * channels.count() * task_strips.count();
    let worthwhile = conv.batch * conv.output_plane() / SHARE_PIXELS;
    let shares = Blocks::about(tiling.count(), (TASKS / blocks).min(worthwhile), 1);

    // The sums are `[group][strip][share][window][filter]`, with the bias after each window.
    let window = conv.group_channels() * taps;
    let share_len = (window + 1) * width;
    let strip_len = shares.count() * share_len;
    let mut sums = Scratch::new(conv.groups * strips.count() * strip_len);
    let sums = Shared::new(&mut sums);
    let filters_of = |group: usize, strip: usize| shifted(&strips.get(strip), group * strips.len);

    let extents = [shares.count(), conv.groups, task_strips.count(), channels.count()];
    tasks::run(conv.threads(), extents.iter().product(), |task| {
        let [share, group, strip_block, block] = unravel(task, extents);
        let (block, tiles) = (channels.get(block), shares.get(share));
        let depth = block.start * taps..block.end * taps;
        let mut patch = Scratch::new(channels.size * tiling.channel_step());
        let mut panel = Scratch::new(tiling.tile_len() * width);
        let own_strips = task_strips.get(strip_block);
        let mut own_tiles = tiles.clone().map(|index| (index, tiling.tile(index))).peekable();
        while let Some((index, tile)) = own_tiles.next() {
            tiling.gather(&tile, data, shifted(&block, group * channels.len), &mut patch);
            for strip in own_strips.clone() {
                let filters = filters_of(group, strip);
                for (pixel, grads) in tiling.output_blocks(&tile, out_grad, filters.clone()) {
                    grads.transposed().pack(level, &mut panel[pixel * width..], width);
                }
                let start = (group * strips.count() + strip) * strip_len + share * share_len;
                // SAFETY: these rows of this share and strip belong to this task alone.
                let own_sums =
                    unsafe { sums.part(start + depth.start * width, depth.len() * width) };
                let next = if strip + 1 < own_strips.end {
                    Some((&tile, strip + 1))
                } else {
                    own_tiles.peek().map(|(_, tile)| (tile, own_strips.start))
                };
                let upcoming = next.map_or(Prefetch::nothing(), |(tile, strip)| {
                    tiling.prefetch_output(
                        tile,
                        out_grad.as_ptr(),
                        filters_of(group, strip),
                        depth.len(),
                    )
                });
                for pixels in Blocks::up_to(tile.len(), RUN_PIXELS).iter() {
                    PanelProduct {
                        left: &patch,
                        left_rows: window_offsets.get(0..depth.len()),
                        left_columns: pixel_offsets.get(pixels.clone()),
                        panel: &panel[pixels.start * width..],
                        panel_step: width,
                        columns: filters.len().next_multiple_of(level.lanes()),
                        out: cells(own_sums),
                        out_rows: Offsets::strided(depth.len(), width),
                        alpha: 1.0,
                        beta: if index == tiles.start && pixels.start == 0 { 0.0 } else { 1.0 },
                        bias: None,
                        upcoming: &upcoming,
                    }
                    .run(level);
                }
                if block.start == 0 {
                    // SAFETY: the bias row belongs to the task that has the first channels.
                    let bias_sums = unsafe { sums.part(start + window * width, width) };
                    if index == tiles.start {
                        bias_sums.fill(0.0);
                    }
                    rows::add_panel_rows(level, &panel[..tile.len() * width], bias_sums);
                }
            }
        }
    });

    let (weight_grad, bias_grad) = (Shared::new(weight_grad), bias_grad.map(Shared::new));
    let all_strips = conv.groups * strips.count();
    tasks::run(tasks::threads_for(all_strips * strip_len / 2), all_strips, |index| {
        let filters = filters_of(index / strips.count(), index % strips.count());
        // SAFETY: each task has one strip of the sums, and that strip's filters in both gradients.
        let (sums, weight_grad, bias_grad) = unsafe {
            (
                sums.part(index * strip_len, strip_len),
                weight_grad.part(filters.start * window, filters.len() * window),
                bias_grad.as_ref().map(|grad| grad.part(filters.start, filters.len())),
            )
        };
        let total = rows::add_into_first(level, sums, share_len);
        let by_filter = Matrix::row_major(total, [window, filters.len()], width).transposed();
        by_filter.copy_to(level, cells(weight_grad), window);
        if let Some(bias_grad) = bias_grad {
            bias_grad.copy_from_slice(&total[window * width..][..filters.len()]);
        }
    });
}
