//! Convolutions in which each channel has a filter of its own.

use std::ops::Range;

use super::Layer;
use crate::conv::Convolution;
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::{self, Blocks, Shared, address};

/// The pixels of a row that share each load of a weight.
const PIXELS: usize = 4;

/// As `[tap][channel]`.
pub fn pack(level: Level, conv: &Convolution, weight: &[f32]) -> Scratch {
    let mut packed = Scratch::lasting(weight.len());
    let taps = Matrix::row_major(weight, [conv.channels, conv.taps()], conv.taps()).transposed();
    taps.pack(level, &mut packed, conv.channels);
    packed
}

pub fn run(level: Level, layer: &Layer, out: &mut [f32]) {
    let Convolution { batch, channels, height, width, .. } = layer.conv;
    assert!(layer.conv.is_depthwise() && layer.weights.len() == channels * layer.conv.taps());
    let threads = tasks::threads_for(out.len() * layer.conv.taps() / 8);
    let (rows, columns) = (height.output(), width.output());
    let across: Vec<_> = (0..columns).map(|x| width.taps_inside(x)).collect();
    let blocks = Blocks::about(batch * rows, 8 * threads, 1);
    let out = Shared::new(out);
    tasks::run(threads, blocks.count(), |task| {
        vectorized!(level, s => for row in blocks.get(task) {
            let (image, y) = (row / rows, row % rows);
            let (down, mut x) = (height.taps_inside(y), 0);
            while x < columns {
                let top = (image * height.input + y * height.stride).wrapping_sub(height.pad);
                let left = (x * width.stride).wrapping_sub(width.pad);
                let pixels = Pixels {
                    layer,
                    corner: top.wrapping_mul(width.input).wrapping_add(left).wrapping_mul(channels),
                    taps: [down.clone(), across[x].clone()],
                    // SAFETY: this row belongs to this task alone.
                    out: address(unsafe { out.cells() }),
                    first: (row * columns + x) * channels,
                };
                // The taps inside only ever move left, so equal ends mean that all between are equal.
                let is_alike = across.get(x + PIXELS - 1) == Some(&across[x]);
                // SAFETY: these taps of these pixels are inside the image.
                x += unsafe {
                    if is_alike { pixels.run::<_, PIXELS, 2>(s) } else { pixels.run::<_, 1, 4>(s) }
                };
            }
        })
    });
}

/// Neighbours in a row whose windows have the same taps inside the image.
struct Pixels<'a> {
    layer: &'a Layer<'a>,
    /// The element at which the first window starts. In the padding it has wrapped around.
    corner: usize,
    taps: [Range<usize>; 2],
    out: *mut f32,
    first: usize,
}

impl Pixels<'_> {
    /// Computes `COUNT` pixels, and returns that number.
    ///
    /// # Safety
    /// The taps of so many pixels must be inside the image, and their results the caller's to write.
    #[inline(always)]
    unsafe fn run<S: Simd, const COUNT: usize, const VECTORS: usize>(&self, s: S) -> usize {
        let (channels, mut lane) = (self.layer.conv.channels, 0);
        // SAFETY: the caller's promise, and no channel past the last is asked for.
        unsafe {
            while lane + VECTORS * S::LANES <= channels {
                self.block::<S, COUNT, VECTORS>(s, lane, S::LANES);
                lane += VECTORS * S::LANES;
            }
            while lane < channels {
                self.block::<S, COUNT, 1>(s, lane, S::LANES.min(channels - lane));
                lane += S::LANES;
            }
        }
        COUNT
    }

    /// # Safety
    /// As for `run`, and `VECTORS` vectors of `count` channels must exist from `lane` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn block<S: Simd, const COUNT: usize, const VECTORS: usize>(
        &self,
        s: S,
        lane: usize,
        count: usize,
    ) {
        let Layer { conv: Convolution { channels, height, width, .. }, data, weights, finish } =
            self.layer;
        let mut sums = [[s.splat(0.0); COUNT]; VECTORS];
        // SAFETY: the caller's promise.
        unsafe {
            for y in self.taps[0].clone() {
                for x in self.taps[1].clone() {
                    let tap = (y * height.dilation * width.input + x * width.dilation) * channels;
                    let from = data.as_ptr().add(self.corner.wrapping_add(tap + lane));
                    let weight = weights.as_ptr().add((y * width.kernel + x) * channels + lane);
                    for j in 0..VECTORS {
                        let weight = s.read_some(weight.add(j * S::LANES), count);
                        for i in 0..COUNT {
                            let at = from.add(i * width.stride * channels + j * S::LANES);
                            sums[j][i] = s.read_some(at, count).mul_add(weight, sums[j][i]);
                        }
                    }
                }
            }
            for j in 0..VECTORS {
                let channel = lane + j * S::LANES;
                let finisher = finish.of(s, channel);
                for i in 0..COUNT {
                    finisher.write(
                        sums[j][i],
                        self.out,
                        self.first + i * channels + channel,
                        count,
                    );
                }
            }
        }
    }
}
