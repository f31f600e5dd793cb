//! Convolutions with one filter per channel. Each lane of a vector works on a channel of its own.

use std::ops::Range;

use super::Convolution;
use super::patch::{Tile, Tiling};
use super::weight_gradient::RUN_PIXELS;
use crate::matrix::Matrix;
use crate::matrix::microkernel::OffsetTable;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::{self, Blocks, Shared, cells, unravel};

const TILE_PIXELS: usize = 448;
/// The sums that are kept going at once, to hide the latency of the additions.
const CHAINS: usize = 8;

/// What the three passes share. Their buffers are `[place][lane]`.
struct Layout {
    level: Level,
    lanes: usize,
    tiling: Tiling,
    channels: Blocks,
    pixels: OffsetTable,
    taps: OffsetTable,
}

impl Layout {
    fn new(level: Level, conv: &Convolution) -> Self {
        let (lanes, tiling) = (level.lanes(), Tiling::new(conv, TILE_PIXELS));
        let pixels = tiling.pixel_offsets(lanes);
        let taps = tiling.tap_offsets().map(|offset| offset * lanes).collect();
        Self { level, lanes, tiling, channels: Blocks::of(conv.channels, lanes), pixels, taps }
    }

    fn weights(&self, weight: &[f32], channels: Range<usize>) -> Scratch {
        let taps = self.taps.as_slice().len();
        let mut packed = Scratch::new(taps * self.lanes);
        let by_channel =
            Matrix::row_major(&weight[channels.start * taps..], [channels.len(), taps], taps);
        by_channel.transposed().pack(self.level, &mut packed, self.lanes);
        packed
    }

    fn patch(&self, tile: &Tile, data: &[f32], channels: Range<usize>) -> Scratch {
        let (len, step) = (self.tiling.patch_len(), self.tiling.channel_step());
        let (mut packed, mut planes) =
            (Scratch::new(len * self.lanes), Scratch::new(self.lanes * step));
        self.tiling.gather(tile, data, channels.clone(), &mut planes);
        Matrix::row_major(&planes, [channels.len(), len], step).transposed().pack(
            self.level,
            &mut packed,
            self.lanes,
        );
        packed
    }

    fn gradients(&self, tile: &Tile, out_grad: &[f32], channels: Range<usize>) -> Scratch {
        let mut packed = Scratch::new(tile.len() * self.lanes);
        for (pixel, block) in self.tiling.output_blocks(tile, out_grad, channels) {
            block.transposed().pack(self.level, &mut packed[pixel * self.lanes..], self.lanes);
        }
        packed
    }
}

pub fn forward(
    level: Level,
    conv: &Convolution,
    data: &[f32],
    weight: &[f32],
    bias: Option<&[f32]>,
    out: &mut [f32],
) {
    let layout = Layout::new(level, conv);
    let extents = [layout.channels.count(), layout.tiling.count()];
    let out = Shared::new(out);
    tasks::run(conv.threads(), extents.iter().product(), |task| {
        let [block, tile] = unravel(task, extents);
        let (channels, tile) = (layout.channels.get(block), layout.tiling.tile(tile));
        let weights = layout.weights(weight, channels.clone());
        let patch = layout.patch(&tile, data, channels.clone());
        let bias = bias.map_or(&[][..], |bias| &bias[channels.clone()]);
        let mut results = Scratch::new(tile.len() * layout.lanes);
        vectorized!(level, s => correlate(s, &patch, &layout.pixels, (&layout.taps, 0), &weights, bias, &mut results));
        // SAFETY: these channels of this tile belong to this task alone.
        layout
            .tiling
            .write_output(level, &tile, &results, layout.lanes, channels, unsafe { out.cells() });
    });
}

pub fn weight_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    data: &[f32],
    weight_grad: &mut [f32],
) {
    let layout = Layout::new(level, conv);
    let (lanes, taps) = (layout.lanes, conv.taps());
    tasks::for_each_chunk(conv.threads(), weight_grad, lanes * taps, |block, weight_grad| {
        let channels = layout.channels.get(block);
        let (mut total, mut sums) = (vec![0.0; taps * lanes], Scratch::new(taps * lanes));
        for tile in (0..layout.tiling.count()).map(|index| layout.tiling.tile(index)) {
            let patch = layout.patch(&tile, data, channels.clone());
            let grads = layout.gradients(&tile, out_grad, channels.clone());
            vectorized!(level, s => for run in Blocks::up_to(tile.len(), RUN_PIXELS).iter() {
                let (pixels, grads) = ((&layout.pixels, run.start), &grads[run.start * lanes..run.end * lanes]);
                correlate(s, &patch, &layout.taps, pixels, grads, &[], &mut sums);
                crate::rows::add(s, &sums, &mut total);
            });
        }
        Matrix::row_major(&total, [taps, channels.len()], lanes).transposed().copy_to(
            level,
            cells(weight_grad),
            taps,
        );
    });
}

pub fn data_gradient(
    level: Level,
    conv: &Convolution,
    out_grad: &[f32],
    weight: &[f32],
    data_grad: &mut [f32],
) {
    let layout = Layout::new(level, conv);
    let (lanes, tiling) = (layout.lanes, &layout.tiling);
    let extents = [tiling.image_blocks(), layout.channels.count()];
    let data_grad = Shared::new(data_grad);
    tasks::run(conv.threads(), extents.iter().product(), |task| {
        let [image_block, block] = unravel(task, extents);
        let ((images, tiles), channels) =
            (tiling.image_block(image_block), layout.channels.get(block));
        for image in images {
            let start = (image * conv.channels + channels.start) * conv.input_plane();
            // SAFETY: these channels of these images belong to this task alone.
            unsafe { data_grad.part(start, channels.len() * conv.input_plane()) }.fill(0.0);
        }
        let weights = layout.weights(weight, channels.clone());
        let mut sums = Scratch::new(tiling.patch_len() * lanes);
        let mut patch = Scratch::new(lanes * tiling.channel_step());
        for tile in tiles.map(|index| tiling.tile(index)) {
            let grads = layout.gradients(&tile, out_grad, channels.clone());
            sums.fill(0.0);
            vectorized!(level, s => distribute(s, &grads, &layout, &weights, &mut sums));
            let by_channel =
                Matrix::row_major(&sums, [tiling.patch_len(), channels.len()], lanes).transposed();
            by_channel.copy_to(level, cells(&mut patch), tiling.channel_step());
            // SAFETY: these channels of these images belong to this task alone.
            unsafe { tiling.scatter(level, &tile, &patch, channels.clone(), &data_grad) };
        }
    });
}

/// `out[i] = start + sum over j of patch[origins[i] + steps[first + j]] * factors[j]`, on whole vectors.
#[inline(always)]
fn correlate<S: Simd>(
    s: S,
    patch: &[f32],
    origins: &OffsetTable,
    (steps, first): (&OffsetTable, usize),
    factors: &[f32],
    start: &[f32],
    out: &mut [f32],
) {
    assert!(origins.largest() + steps.largest() + S::LANES <= patch.len());
    let start = s.load(start);
    for (origins, out) in origins.as_slice().chunks(CHAINS).zip(out.chunks_mut(CHAINS * S::LANES)) {
        let mut sums = [start; CHAINS];
        let mut windows = [patch; CHAINS].map(<[f32]>::as_ptr);
        for (i, window) in windows.iter_mut().enumerate() {
            *window = window.wrapping_add(origins.get(i).copied().unwrap_or(0));
        }
        for (&step, factor) in steps.as_slice()[first..].iter().zip(factors.chunks_exact(S::LANES))
        {
            let factor = s.load(factor);
            for i in 0..CHAINS {
                // SAFETY: the assertion above covers every pair of offsets.
                sums[i] = unsafe { s.read(windows[i].add(step)) }.mul_add(factor, sums[i]);
            }
        }
        for (out, sum) in out.chunks_exact_mut(S::LANES).zip(sums) {
            s.store(sum, out);
        }
    }
}

/// Adds each pixel's gradient, times the weights, to its window in `sums`.
#[inline(always)]
fn distribute<S: Simd>(s: S, grads: &[f32], layout: &Layout, weights: &[f32], sums: &mut [f32]) {
    assert!(layout.pixels.largest() + layout.taps.largest() + S::LANES <= sums.len());
    for (&tap, weight) in layout.taps.as_slice().iter().zip(weights.chunks_exact(S::LANES)) {
        let weight = s.load(weight);
        for (&pixel, grad) in layout.pixels.as_slice().iter().zip(grads.chunks_exact(S::LANES)) {
            // SAFETY: the assertion above covers every pair of offsets.
            unsafe {
                let at = sums.as_mut_ptr().add(pixel + tap);
                s.load(grad).mul_add(weight, s.read(at)).write(at);
            }
        }
    }
}
