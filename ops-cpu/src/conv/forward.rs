//! The forward pass: `[pixel][window] * [window][filter]`, transposed into the output.

use std::ops::Range;

use super::Convolution;
use super::patch::{Tiling, shifted};
use crate::matrix::microkernel::{Offsets, PanelProduct, panel_depth};
use crate::matrix::{Matrix, Prefetch};
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks, Shared, address, cells, unravel};

const TILE_PIXELS: usize = 256;
/// A task's results for this many filters stay in the second-level cache.
const TASK_FILTERS: usize = 128;

pub fn run(
    level: Level,
    conv: &Convolution,
    data: &[f32],
    weight: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    let (threads, width, taps) = (conv.threads(), level.panel_width(), conv.taps());
    let tiling = Tiling::new(conv, TILE_PIXELS);
    let channels = Blocks::up_to(conv.group_channels(), panel_depth(level) / taps);
    let (pixel_offsets, window_offsets) =
        (tiling.pixel_offsets(1), tiling.window_offsets(channels.size));
    let strips = Blocks::of(conv.group_filters(), width);
    let for_balance = (2 * threads).div_ceil(tiling.count() * conv.groups);
    let task_strips =
        Blocks::about(strips.count(), strips.len.div_ceil(TASK_FILTERS).max(for_balance), 1);

    let window = conv.group_channels() * taps;
    let weight = Matrix::row_major(weight, [conv.filters, window], window);
    let filters_of = |group: usize, strip: usize| shifted(&strips.get(strip), group * strips.len);
    let pack = |filters: Range<usize>, depth: Range<usize>, panel: &mut [f32]| {
        weight.block(filters, depth).transposed().pack(level, panel, width)
    };
    // Weights that only one or two tiles use are packed just before, straight into the cache.
    let packed = (tiling.count() > 2).then(|| {
        let mut packed = Scratch::new(conv.groups * strips.count() * window * width);
        tasks::for_each_chunk(
            tasks::threads_for(packed.len()),
            &mut packed,
            window * width,
            |index, panel| {
                pack(filters_of(index / strips.count(), index % strips.count()), 0..window, panel)
            },
        );
        packed
    });

    let extents = [conv.groups, task_strips.count(), tiling.count()];
    let out = Shared::new(out);
    tasks::run(threads, extents.iter().product(), |task| {
        let [group, strip_block, tile] = unravel(task, extents);
        let tile = tiling.tile(tile);
        let mut patch = Scratch::new(channels.size * tiling.channel_step());
        let mut results = Scratch::new(task_strips.size * tile.len() * width);
        let mut own_panel =
            Scratch::new(if packed.is_some() { 0 } else { channels.size * taps * width });
        for block in channels.iter() {
            tiling.gather(&tile, data, shifted(&block, group * channels.len), &mut patch);
            let depth = block.start * taps..block.end * taps;
            for (strip, results) in
                task_strips.get(strip_block).zip(results.chunks_mut(tile.len() * width))
            {
                let filters = filters_of(group, strip);
                let panel = match &packed {
                    Some(packed) => {
                        &packed[((group * strips.count() + strip) * window + depth.start) * width..]
                    }
                    None => {
                        pack(filters.clone(), depth.clone(), &mut own_panel);
                        &own_panel[..]
                    }
                };
                let mut strip_bias = [0.0; 4 * crate::simd::MAX_LANES];
                let bias = bias.filter(|_| block.start == 0).map(|bias| {
                    strip_bias[..filters.len()].copy_from_slice(&bias[filters.clone()]);
                    &strip_bias[..]
                });
                // SAFETY: these filters of this tile belong to this task alone.
                let out = unsafe { out.cells() };
                // After the last channels comes the output, and otherwise the next strip's weights.
                let upcoming = if block.end == channels.len && tile.images.len() == 1 {
                    tiling.prefetch_output(&tile, address(out), filters.clone(), tile.len())
                } else if packed.is_some() {
                    Prefetch::new(
                        panel.as_ptr().wrapping_add(window * width),
                        [1, depth.len() * width],
                        [0, 1],
                        tile.len(),
                    )
                } else {
                    let next =
                        weight.values().as_ptr().wrapping_add(filters.end * window + depth.start);
                    Prefetch::new(next, [width, depth.len()], [window, 1], tile.len())
                };
                PanelProduct {
                    left: &patch,
                    left_rows: pixel_offsets.get(0..tile.len()),
                    left_columns: window_offsets.get(0..depth.len()),
                    panel,
                    panel_step: width,
                    columns: filters.len().next_multiple_of(level.lanes()),
                    out: cells(results),
                    out_rows: Offsets::strided(tile.len(), width),
                    alpha: 1.0,
                    beta: if block.start == 0 { 0.0 } else { 1.0 },
                    bias,
                    upcoming: &upcoming,
                }
                .run(level);
                if block.end == channels.len {
                    tiling.write_output(level, &tile, results, width, filters, out);
                }
            }
        }
    });
}
