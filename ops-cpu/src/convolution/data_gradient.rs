//! The data gradient, which is also the forward pass of a deconvolution.
//!
//! Without a stride it is a convolution with mirrored weights. Where that would multiply many zeros
//! or leave lanes empty, each pixel's gradient times the weights is added to its window instead.

use std::ops::Range;

use remx_sdk::simd::{Level, Simd, Vector, hint_all, vectorized};

use super::patch::{Layout, Patch, Tile, Tiles};
use super::{Axis, Convolution, Epilogue, Filters, Method, Operands, Weights, direct};
use crate::matrix::Matrix;
use crate::matrix::microkernel::{OffsetTable, Offsets, add_product, panel_depth};
use crate::scratch::{LINE, Scratch, spread};
use crate::tasks::{self, Blocks, Shared, address, cells, unravel};

/// A task has about so many sums, within bounds on the windows that reach them with each tap.
const TASK_WINDOWS: [usize; 2] = [36, 256];
const TASK_SUMS: usize = 32 << 10;
/// The values of a filter that a task reads, if that gives it enough channels for two panels.
const TASK_WEIGHTS: usize = 128;

impl Convolution {
    /// The epilogue may have a shift, and in NHWC a formula. No operand may be empty.
    pub fn data_gradient(
        &self,
        level: Level,
        layout: Layout,
        [head, weight]: [&[f32]; 2],
        epilogue: Epilogue,
        out: &mut [f32],
    ) {
        self.check(out, weight, head);
        let _flushing = crate::subnormals::flush();
        let filters = Filters { values: weight, is_mirrored: true };
        if let Some((conv, weights)) = &self.mirrored(level, filters) {
            return Operands { conv: *conv, data: head, filters, weights, epilogue }
                .run(level, layout, out);
        }
        let copy = layout.nhwc_copy(level, head, [self.filters, self.output_plane()]);
        let head = copy.as_deref().unwrap_or(head);
        Scatter::new(level, self, [head, weight]).run(epilogue, layout, out);
    }

    /// The convolution that gives the gradient, and its weights, if that is the better way.
    fn mirrored(&self, level: Level, filters: Filters) -> Option<(Self, Weights)> {
        let mirror = |axis: Axis| {
            let pad = (axis.window() - 1).checked_sub(axis.pad).filter(|_| axis.stride == 1)?;
            Some(Axis { input: axis.output(), pad, ..axis })
        };
        let (height, width) = (mirror(self.height)?, mirror(self.width)?);
        let conv = Self { channels: self.filters, filters: self.channels, height, width, ..*self };
        let method = Method::best_for_one_call(level, &conv);
        let is_wasteful = 4 * self.input_plane() > 5 * self.output_plane()
            || self.groups == 1 && self.channels < level.lanes() && self.width.kernel > 1;
        if !conv.is_valid()
            || method == Method::Direct && (is_wasteful || direct::is_one_block(&conv))
        {
            return None;
        }
        let weights = Weights::for_one_call(level, method, &conv, filters);
        // The gradient has no padding that a weight which is not finite could multiply.
        (weights.method != Method::Padded).then_some((conv, weights))
    }
}

/// Consecutive windows along one axis, which reach a tile with one tap.
#[derive(Clone, Copy)]
struct Reach {
    count: usize,
    /// The first place and the step, in the head gradient and in the tile's sums.
    head: [usize; 2],
    sums: [usize; 2],
}

impl Reach {
    /// `steps` are those between neighbouring pixels, in the head gradient and in the sums.
    fn new(axis: Axis, tile: &Range<usize>, tap: usize, margin: usize, steps: [usize; 2]) -> Self {
        let offset = tap * axis.dilation;
        let before =
            |place: usize, offset| (place + axis.pad).saturating_sub(offset).div_ceil(axis.stride);
        let first = before(tile.start, offset + margin);
        let place = first * axis.stride + offset + margin - axis.pad - tile.start;
        Self {
            count: before(tile.end, offset).min(axis.output()).saturating_sub(first),
            head: [first * steps[0], steps[0]],
            sums: [place * steps[1], axis.stride * steps[1]],
        }
    }

    #[inline(always)]
    fn places(self) -> impl Iterator<Item = [usize; 2]> {
        (0..self.count).map(move |i| [self.head, self.sums].map(|[first, step]| first + i * step))
    }
}

/// `[pixel][filter] * [filter][tap, channel]`, added to the sums of a tile of the data gradient.
struct Scatter<'a> {
    level: Level,
    conv: &'a Convolution,
    /// NHWC.
    head: &'a [f32],
    weight: &'a [f32],
    /// Those of a group, or all of a depthwise convolution.
    channels: Blocks,
    /// How many taps of a row make one run of sums, so that few channels still fill vectors.
    joined: usize,
}

impl<'a> Scatter<'a> {
    fn new(level: Level, conv: &'a Convolution, [head, weight]: [&'a [f32]; 2]) -> Self {
        let len = if conv.is_depthwise() { conv.channels } else { conv.group_channels() };
        let most = (TASK_WEIGHTS / conv.taps()).max(2 * level.panel_width());
        let channels = Blocks::about(len, len.div_ceil(most), if len > most { LINE } else { 1 });
        let joins = !conv.is_depthwise()
            && conv.width.dilation == 1
            && !channels.size.is_multiple_of(level.panel_width());
        let joined = if joins && channels.count() == 1 { conv.width.kernel } else { 1 };
        Self { level, conv, head, weight, channels, joined }
    }

    fn run(&self, epilogue: Epilogue, layout: Layout, out: &mut [f32]) {
        let Self { level, conv, channels, .. } = *self;
        let (margin, strides) = (self.joined - 1, conv.height.stride * conv.width.stride);
        let [least, most] = TASK_WINDOWS.map(|windows| windows.saturating_mul(strides));
        let pixels = (TASK_SUMS / channels.size).clamp(least, most);
        let extents = [conv.channels / channels.len, channels.count()];
        let blocks = extents[0] * extents[1];
        // Smaller tiles are slower, but better than idle threads. They change the order of no sum.
        let shared = (conv.batch * conv.input_plane() * blocks).div_ceil(conv.threads());
        let pixels = pixels.min(shared.max(least / 2)).max(8 * margin);
        let tiles = Tiles::new(conv.input_size(), pixels, 1);
        let block = |index: usize| {
            let [group, block] = unravel(index, extents);
            (group, channels.get(block))
        };
        let pack = |index: usize| self.pack(block(index));
        // Weights that only one or two tiles use are packed just before, straight into the cache.
        let packed = (tiles.count() > 2).then(|| tasks::map(conv.threads(), blocks, pack));
        let out = Shared::new(out);
        tasks::run(conv.threads(), blocks * tiles.count(), |task| {
            let (tile, index) = (tiles.get(task / blocks), task % blocks);
            let ((group, own), fresh) = (block(index), packed.is_none().then(|| pack(index)));
            let weights =
                fresh.as_ref().or(packed.as_ref().map(|all| &all[index])).map_or(&[][..], |w| w);
            let own = group * channels.len + own.start..group * channels.len + own.end;
            let step =
                own.len().next_multiple_of(if conv.is_depthwise() { level.lanes() } else { 1 });
            let row_len = (tile.columns.len() + 2 * margin) * step;
            let mut sums = Scratch::new(tile.images.len() * tile.rows.len() * row_len);
            sums.fill(0.0);
            if let Some(bias) = epilogue.shift {
                sums.chunks_mut(step)
                    .for_each(|pixel| pixel[..own.len()].copy_from_slice(&bias[own.clone()]));
            }
            for tap in (0..conv.taps()).step_by(self.joined) {
                let reach = self.reach(&tile, tap, [row_len, step]);
                let weights = &weights[tap / self.joined * self.run_step(own.len())..];
                if conv.is_depthwise() {
                    let (head, weights) = (&self.head[own.start..], &weights[..own.len()]);
                    vectorized!(level, s => add_depthwise(s, reach, head, weights, &mut sums));
                } else {
                    self.add_products(reach, group, (weights, step), &mut sums);
                }
            }
            let patch = Patch::of_data(level, layout, conv, &tile, margin);
            // SAFETY: these channels of this tile belong to this task alone.
            unsafe {
                patch.write(&sums, step, own.clone(), &out);
                if let Some(formula) = epilogue.formula {
                    formula.apply_in(address(out.cells()), tile.pixels(conv.input_size()), own);
                }
            }
        });
    }

    /// The distance between the filters of packed weights.
    fn filter_step(&self) -> usize {
        spread(self.conv.taps() / self.joined * self.run_step(self.channels.size))
    }

    /// The distance between the runs of a packed filter. Aligned vectors are faster to load.
    fn run_step(&self, channels: usize) -> usize {
        (self.joined * channels).next_multiple_of(self.level.lanes())
    }

    /// Some channels of a group as `[filter][tap][channel]`, or depthwise ones as `[tap][channel]`.
    fn pack(&self, (group, channels): (usize, Range<usize>)) -> Scratch {
        let (level, conv, taps) = (self.level, self.conv, self.conv.taps());
        let (count, step) = (channels.len(), self.run_step(channels.len()));
        let (first, filters) = match conv.is_depthwise() {
            true => (0, 1),
            false => (group * conv.group_filters(), conv.group_filters()),
        };
        let (mut packed, window) =
            (Scratch::new(filters * self.filter_step()), conv.group_channels() * taps);
        for (filter, row) in (first..).zip(packed.chunks_mut(self.filter_step())) {
            let from = &self.weight[filter * window + channels.start * taps..];
            let kernels = Matrix::new(from, [taps, count], [1, taps]);
            hint_all(from.as_ptr().wrapping_add(4 * window), count * taps);
            if self.joined == 1 {
                kernels.pack(level, row, step);
                continue;
            }
            row.fill(0.0);
            for (run, to) in Blocks::of(taps, self.joined).iter().zip(row.chunks_mut(step)) {
                kernels.block(run, 0..count).copy_to(level, cells(to), count);
            }
        }
        packed
    }

    /// The images, rows and columns whose windows reach the tile with `tap`.
    fn reach(&self, tile: &Tile, tap: usize, [row_len, step]: [usize; 2]) -> [Reach; 3] {
        let Convolution { filters, height, width, .. } = *self.conv;
        let (image, row) = (self.conv.output_plane() * filters, width.output() * filters);
        let (head, sums) = ([tile.images.start * image, image], [0, tile.rows.len() * row_len]);
        [
            Reach { count: tile.images.len(), head, sums },
            Reach::new(height, &tile.rows, tap / width.kernel, 0, [row, row_len]),
            Reach::new(width, &tile.columns, tap % width.kernel, self.joined - 1, [filters, step]),
        ]
    }

    fn add_products(
        &self,
        mut reach: [Reach; 3],
        group: usize,
        (weights, channels): (&[f32], usize),
        sums: &mut [f32],
    ) {
        let (level, filters, step) = (self.level, self.conv.group_filters(), self.filter_step());
        let count = reach.iter().map(|reach| reach.count).product();
        if count == 0 {
            return;
        }
        // Joined taps overlap along a row, where each load would wait for the store before it.
        reach[1..].rotate_left((self.joined > 1).into());
        let ([outer, middle, inner], mut at) = (reach, 0);
        let (mut heads, mut places) = (vec![0; count], vec![0; count]);
        for first in outer.places() {
            for second in middle.places() {
                let slots = heads[at..].iter_mut().zip(&mut places[at..]);
                for (third, (head, place)) in inner.places().zip(slots) {
                    (*head, *place) =
                        (first[0] + second[0] + third[0], first[1] + second[1] + third[1]);
                }
                at += inner.count;
            }
        }
        let [heads, places] = [heads, places].map(OffsetTable::new);
        for depth in Blocks::up_to(filters, panel_depth(level)).iter() {
            let head = &self.head[group * filters + depth.start..];
            let left = (head, heads.get(0..count), Offsets::strided(depth.len(), 1));
            let right = (&weights[depth.start * step..], step, self.joined * channels);
            add_product(level, left, right, (sums, places.get(0..count), 1.0));
        }
    }
}

/// Adds each pixel's gradient times one tap's `weights` to its sums, which fill whole vectors.
#[inline(always)]
fn add_depthwise<S: Simd>(
    s: S,
    [images, rows, columns]: [Reach; 3],
    head: &[f32],
    weights: &[f32],
    sums: &mut [f32],
) {
    for image in images.places() {
        for row in rows.places() {
            for column in columns.places() {
                let [from, to] = [0, 1].map(|side| image[side] + row[side] + column[side]);
                let from = head[from..][..weights.len()].as_ptr();
                let to = sums[to..][..weights.len().next_multiple_of(S::LANES)].as_mut_ptr();
                for (lane, weights) in (0..).step_by(S::LANES).zip(weights.chunks(S::LANES)) {
                    // SAFETY: the slices above have these lanes.
                    unsafe {
                        let head = s.read_some(from.add(lane), weights.len());
                        head.mul_add(s.load(weights), s.read(to.add(lane))).write(to.add(lane));
                    }
                }
            }
        }
    }
}
