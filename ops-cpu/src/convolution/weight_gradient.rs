//! The weight gradient: `[window][pixel] * [pixel][filter]`, summed over tiles of pixels.

use std::ops::Range;

use remx_sdk::simd::{Level, Vector, vectorized};

use super::patch::{Layout, Patch, Tiles};
use super::windows::offsets;
use super::winograd::{self, Magnitudes, Terms};
use super::{Convolution, Method};
use crate::batch_norm::channel_sums;
use crate::matrix::microkernel::{OffsetTable, add_product};
use crate::matrix::{Gemm, Matrix, gemm};
use crate::rows;
use crate::scratch::{LINE, Scratch, spread};
use crate::tasks::{self, Blocks, Shared, unravel};

/// A task's sums for this many values of a window and filters stay in the second-level cache.
const TASK_WINDOW: usize = 576;
const TASK_FILTERS: usize = 64;
/// So do a tile's data and head gradient, with about this many values or Winograd's tiles.
const TILE_VALUES: usize = 32 << 10;
const WINOGRAD_TILES: usize = 48;
/// The tiles are cut into shares, each with sums of its own, until there are this many tasks, or
/// the second number if a block has few sums. It does not follow the number of threads, so that the
/// result does not either.
const TASKS: [usize; 2] = [16, 32];
const SMALL_BLOCK: usize = 10 << 10;
/// A share covers at least this many pixels, to be worth its sums.
const SHARE_PIXELS: usize = 512;
/// The terms are many and mostly cancel. Adding them in runs of this many pixels loses less to rounding.
const RUN_PIXELS: usize = 72;

impl Convolution {
    /// Also sums the bias gradient, if asked, while `head` is in the cache. No operand may be empty.
    pub fn weight_gradient(
        &self,
        level: Level,
        layout: Layout,
        [head, data]: [&[f32]; 2],
        out: &mut [f32],
        mut bias_grad: Option<&mut [f32]>,
    ) {
        self.check(data, out, head);
        let _flushing = crate::subnormals::flush();
        let pixels = self.batch * self.output_plane();
        let method = Method::best_for_one_call(level, self);
        let tile_side = method.tile_side().filter(|_| self.height.input.min(self.width.input) > 1);
        let plan = Plan::new(self, tile_side);
        let is_product = self.is_pointwise() && pixels <= SHARE_PIXELS;
        // What several tasks read is transposed once for all of them.
        let copies = [
            (head, [self.filters, self.output_plane()], plan.channels),
            (data, [self.channels, self.input_plane()], plan.filters),
        ]
        .map(|(images, shape, readers)| {
            (is_product || readers.count() > 2).then(|| layout.nhwc_copy(level, images, shape))?
        });
        let [head, data] = [(head, &copies[0]), (data, &copies[1])].map(|(given, copy)| {
            copy.as_deref().map_or((given, layout), |copy| (copy, Layout::Nhwc))
        });
        if is_product {
            // It writes the gradient where it lies, which matters when that is most of the work.
            let a = Matrix::row_major(head.0, [pixels, self.filters], self.filters).transposed();
            let b = Matrix::row_major(data.0, [pixels, self.channels], self.channels);
            gemm(level, &Gemm { a, b, alpha: 1.0, beta: 0.0, bias: None }, out, self.channels);
            if let Some(out) = bias_grad {
                channel_sums(level, [pixels, self.filters, 1], head.0, out);
            }
        } else if !plan.run(level, [head, data], out, bias_grad.as_deref_mut()) {
            Plan::new(self, None).run(level, [head, data], out, bias_grad);
        }
    }
}

/// How the work is cut. A task sums one block of the gradient over one share of the tiles.
struct Plan<'a> {
    conv: &'a Convolution,
    /// For Winograd's method.
    tile_side: Option<usize>,
    /// A block has either several whole groups, or some channels and filters of one.
    groups: Blocks,
    channels: Blocks,
    filters: Blocks,
    tiles: Tiles,
}

impl<'a> Plan<'a> {
    fn new(conv: &'a Convolution, tile_side: Option<usize>) -> Self {
        let cut = |len: usize, most: usize| {
            let unit = if len > most && most >= LINE { LINE } else { 1 };
            Blocks::about(len, len.div_ceil(most.max(1)), unit)
        };
        let channels =
            cut(conv.group_channels(), (TASK_WINDOW / conv.taps()).min(4 * TASK_FILTERS));
        let spare =
            if tile_side.is_some() { 1 } else { TASK_WINDOW / (channels.size * conv.taps()) };
        let filters = cut(conv.group_filters(), TASK_FILTERS * spare.clamp(1, 4));
        let together = TASK_FILTERS / 2 / channels.len.max(filters.len);
        let groups = cut(conv.groups, if channels.count() == 1 { together } else { 1 });
        let tiles = match tile_side {
            Some(side) => {
                let row =
                    conv.width.output().div_ceil(side).clamp(WINOGRAD_TILES, 2 * WINOGRAD_TILES);
                Tiles::new(conv.output_size(), row * side * side, side)
            }
            None => {
                let strides = (conv.height.stride * conv.width.stride).min(conv.taps());
                let pixels = TILE_VALUES / (groups.size * (channels.size * strides + filters.size));
                Tiles::new(conv.output_size(), pixels.clamp(2 * RUN_PIXELS, SHARE_PIXELS), 1)
            }
        };
        Self { conv, tile_side, groups, channels, filters, tiles }
    }

    /// Returns false if Winograd's method has spoiled the result.
    fn run(
        &self,
        level: Level,
        operands: [(&[f32], Layout); 2],
        out: &mut [f32],
        bias_grad: Option<&mut [f32]>,
    ) -> bool {
        let (conv, len) = (self.conv, out.len());
        let extents = [self.groups, self.filters, self.channels].map(Blocks::count);
        let blocks: usize = extents.iter().product();
        let share_pixels = SHARE_PIXELS * self.tile_side.unwrap_or(1);
        let is_small = self.tile_side.is_none() && len / blocks <= SMALL_BLOCK;
        let count = TASKS[usize::from(is_small)] / blocks;
        let shares = Blocks::about(
            self.tiles.count(),
            count.min(conv.batch * conv.output_plane() / share_pixels),
            1,
        );
        let mut others = Scratch::new((shares.count() - 1) * len);
        let targets: Vec<_> =
            [&mut *out].into_iter().chain(others.chunks_mut(len)).map(Shared::new).collect();
        let (threads, has_bias) = (conv.threads(), bias_grad.is_some());
        let cuts = self.cuts(threads / (shares.count() * blocks));
        let parts = cuts[0] * cuts[1];
        let results = tasks::map(threads, shares.count() * blocks * parts, |task| {
            let [share, block, down, across] =
                unravel(task, [shares.count(), blocks, cuts[0], cuts[1]]);
            let [group, filter, channel] = unravel(block, extents);
            let part = |all: Range<usize>, count: usize, index: usize| {
                let own = Blocks::about(all.len(), count, LINE).get(index);
                all.start + own.start..all.start + own.end
            };
            let block = [
                self.groups.get(group),
                part(self.filters.get(filter), cuts[0], down),
                part(self.channels.get(channel), cuts[1], across),
            ];
            if block.iter().any(Range::is_empty) {
                return Default::default();
            }
            let filters = in_groups(&block[0], &block[1], self.filters.len);
            let mut bias =
                vec![0.0; if has_bias && block[2].start == 0 { filters.len() } else { 0 }];
            let targets = (&targets[share], &mut bias[..]);
            // SAFETY: each part of each block of each share is one task.
            let sizes =
                unsafe { self.sum_block(level, operands, block, shares.get(share), targets) };
            (sizes, filters.start, bias)
        });
        if let Some(out) = bias_grad {
            out.fill(0.0);
            for (_, first, part) in &results {
                out[*first..].iter_mut().zip(part).for_each(|(total, part)| *total += part);
            }
        }
        if !others.is_empty() {
            let threads = tasks::threads_for(others.len());
            let size = Blocks::about(len, threads, LINE).size;
            tasks::for_each_chunk(threads, out, size, |task, out| {
                vectorized!(level, s => for other in others.chunks(len) {
                    rows::add(s, &other[task * size..], out)
                })
            });
        }
        let Some(side) = self.tile_side else { return true };
        // The terms are those of whole blocks, so that the verdict does not follow the threads.
        let terms = tasks::map(threads, shares.count() * blocks, |task| {
            let (own, mut terms) = (&results[task * parts..][..parts], Terms::default());
            for (patch, first) in own[0].0.iter().enumerate() {
                let others = || own[1..].iter().filter_map(|(sizes, ..)| sizes.get(patch));
                let largest = |i: usize| others().fold(first[i].clone(), |all, it| all.max(&it[i]));
                terms.add_patch(level, [0, 1].map(largest), side);
            }
            terms
        });
        let of_block = |block| terms.iter().skip(block).step_by(blocks);
        (0..blocks).all(|block| of_block(block).fold(Terms::default(), Terms::add).are_even())
    }

    /// Into how many parts the filters and the channels of a block are cut, to make up to `wanted`.
    /// That reads the operands more often, but changes the order of no sum.
    fn cuts(&self, wanted: usize) -> [usize; 2] {
        let (sizes, mut cuts) = ([self.filters.size, self.channels.size], [1, 1]);
        while 2 * cuts[0] * cuts[1] <= wanted && self.groups.size == 1 {
            let longer = usize::from(sizes[1] / cuts[1] >= sizes[0] / cuts[0]);
            if sizes[longer] / cuts[longer] < 2 * LINE {
                break;
            }
            cuts[longer] *= 2;
        }
        cuts
    }

    /// Adds its filters' sums to `bias`, unless that is empty. Returns what Winograd's method
    /// has found of the sizes of the terms.
    ///
    /// # Safety
    /// No other task may touch this block of `out`.
    unsafe fn sum_block(
        &self,
        level: Level,
        [head, data]: [(&[f32], Layout); 2],
        [groups, filters, channels]: [Range<usize>; 3],
        tiles: Range<usize>,
        (out, bias): (&Shared, &mut [f32]),
    ) -> Vec<[Magnitudes; 2]> {
        let (conv, taps) = (self.conv, self.conv.taps());
        let all_filters = in_groups(&groups, &filters, self.filters.len);
        let all_channels = in_groups(&groups, &channels, self.channels.len);
        // The sums are `[part][channel, tap][filter]`. A part is a group, or all that are depthwise.
        let parts = if conv.is_depthwise() { 1 } else { groups.len() };
        let [window, columns] = [channels.len() * taps, all_filters.len() / parts];
        let width = columns.next_multiple_of(level.lanes());
        let mut sums = Scratch::new(parts * window * spread(width));
        let patches = tiles.map(|index| self.tiles.get(index)).map(|tile| {
            let (own, windows) = Patch::under(level, data.1, conv, &tile);
            let (channels, filters, groups) = (all_channels.len(), all_filters.len(), groups.len());
            let outputs = Patch::of_output(level, head.1, conv, &tile);
            (Convolution { channels, filters, groups, ..own }, [outputs, windows])
        });
        let (sources, results) =
            ([(head.0, &all_filters), (data.0, &all_channels)], [&mut sums[..], bias]);
        let sizes = match self.tile_side {
            Some(2) => winograd::weight_gradient::<2, 4>(level, patches, sources, results),
            Some(_) => winograd::weight_gradient::<4, 6>(level, patches, sources, results),
            None => {
                let is_dense = !all_channels.len().is_multiple_of(4 * LINE) && !conv.is_depthwise();
                let data_step =
                    if is_dense { all_channels.len() } else { spread(all_channels.len()) };
                let steps = [spread((parts - 1) * columns + width), data_step];
                let add = if conv.is_depthwise() { add_depthwise } else { add_products };
                let [sums, bias] = results;
                sums.fill(0.0);
                // Each vector of the head gradient is loaded for every few values of a window.
                let is_aligned =
                    [conv.filters.is_multiple_of(level.lanes()) || window < 2 * LINE, true];
                for (own, patches) in patches {
                    let in_place = [0, 1].map(|i| {
                        patches[i]
                            .borrow(sources[i].0, sources[i].1.start)
                            .filter(|_| is_aligned[i])
                    });
                    let read =
                        |i: usize| patches[i].read(sources[i].0, sources[i].1.clone(), steps[i]);
                    let copies = [0, 1].map(|i| in_place[i].is_none().then(|| read(i)));
                    let [(head, head_step), (data, data_step)] = [0, 1].map(|i| {
                        in_place[i].unwrap_or((copies[i].as_deref().unwrap_or_default(), steps[i]))
                    });
                    add(level, &own, [head, data], [head_step, data_step], sums);
                    rows::add_column_sums(
                        level,
                        &head[..own.batch * own.output_plane() * head_step],
                        head_step,
                        bias,
                    );
                }
                Vec::new()
            }
        };
        let step = conv.group_channels() * taps;
        for (part, sums) in sums.chunks(window * spread(width)).enumerate() {
            let start = (all_filters.start + part * columns) * step + channels.start * taps;
            let by_filter = Matrix::row_major(sums, [window, columns], spread(width)).transposed();
            // SAFETY: the caller's promise.
            by_filter.copy_to(level, unsafe { &out.cells()[start..] }, step);
        }
        sizes
    }
}

/// Where a block's `own` channels or filters are among all, when a group has so many.
fn in_groups(groups: &Range<usize>, own: &Range<usize>, each: usize) -> Range<usize> {
    groups.start * each + own.start..(groups.end - 1) * each + own.end
}

/// Adds the terms of one patch, whose pixels are `steps` apart.
fn add_products(
    level: Level,
    conv: &Convolution,
    [head, data]: [&[f32]; 2],
    steps: [usize; 2],
    sums: &mut [f32],
) {
    let (channels, filters, [windows, taps]) =
        (conv.group_channels(), conv.group_filters(), offsets(conv, steps[1]));
    let (width, window) = (filters.next_multiple_of(level.lanes()), channels * taps.len());
    // The rows go tap by tap, so that those of a tile of registers share a line of the patch.
    let [mut values, mut places] = [(); 2].map(|()| Vec::with_capacity(window));
    for (tap, offset) in taps.iter().enumerate() {
        values.extend(*offset..offset + channels);
        places.extend((0..channels).map(|channel| (channel * taps.len() + tap) * spread(width)));
    }
    let runs = Blocks::up_to(windows.len(), RUN_PIXELS);
    let [windows, values, places] = [windows, values, places].map(OffsetTable::new);
    for (group, sums) in sums.chunks_mut(window * spread(width)).enumerate() {
        for pixels in runs.iter() {
            let right = (&head[pixels.start * steps[0] + group * filters..], steps[0], width);
            let left = (&data[group * channels..], values.get(0..window), windows.get(pixels));
            add_product(level, left, right, (sums, places.get(0..window), 1.0));
        }
    }
}

/// As [`add_products`], where each lane is a channel with one filter of its own.
fn add_depthwise(
    level: Level,
    conv: &Convolution,
    [head, data]: [&[f32]; 2],
    steps: [usize; 2],
    sums: &mut [f32],
) {
    /// The taps that share each load of the head gradient.
    const TAPS: usize = 9;
    let ([windows, taps], width) =
        (offsets(conv, steps[1]), conv.channels.next_multiple_of(level.lanes()));
    assert!(windows[windows.len() - 1] + taps[taps.len() - 1] + width <= data.len());
    assert!((windows.len() - 1) * steps[0] + width <= head.len());
    for (taps, sums) in taps.chunks(TAPS).zip(sums.chunks_mut(TAPS * spread(width))) {
        let taps: [usize; TAPS] = std::array::from_fn(|i| taps[i.min(taps.len() - 1)]);
        let runs = windows.chunks(RUN_PIXELS).zip(head.chunks(RUN_PIXELS * steps[0]));
        vectorized!(level, s => for (windows, head) in runs {
            for lane in (0..width).step_by(s.lanes()) {
                let mut parts = [s.splat(0.0); TAPS];
                for (pixel, window) in windows.iter().enumerate() {
                    // SAFETY: the offsets rise, so the assertions above cover them all.
                    unsafe {
                        let head = s.read(head.as_ptr().add(pixel * steps[0] + lane));
                        for (part, tap) in parts.iter_mut().zip(&taps) {
                            *part = s.read(data.as_ptr().add(window + lane + tap)).mul_add(head, *part);
                        }
                    }
                }
                let totals = parts;
                for (row, &part) in sums.chunks_mut(spread(width)).zip(&totals) {
                    s.store(s.load(&row[lane..]) + part, &mut row[lane..]);
                }
            }
        });
    }
}
