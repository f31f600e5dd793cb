//! Convolutions in which each channel has a filter of its own.

use std::convert::identity;
use std::ops::Range;

use super::Layer;
use crate::conv::Convolution;
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, hint, hint_write, vectorized};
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

/// Whether [`sweep_row`] can do it.
pub(super) fn is_common(level: Level, conv: &Convolution) -> bool {
    [conv.height, conv.width].iter().all(|axis| (axis.kernel, axis.pad, axis.dilation) == (3, 1, 1))
        && conv.width.stride <= 2
        && conv.channels.is_multiple_of(level.lanes())
}

pub fn run(level: Level, layer: &Layer, out: &mut [f32]) {
    let Convolution { batch, channels, height, width, .. } = layer.conv;
    assert!(layer.conv.is_depthwise() && layer.weights.len() == channels * layer.conv.taps());
    let threads = tasks::threads_for(out.len() * layer.conv.taps() / 8);
    let (rows, columns) = (height.output(), width.output());
    let (is_common, row_len) = (is_common(level, &layer.conv), width.input * channels);
    let across: Vec<_> = (0..columns).map(|x| width.taps_inside(x)).collect();
    let blocks = Blocks::about(batch * rows, 8 * threads, 1);
    let out = Shared::new(out);
    tasks::run(threads, blocks.count(), |task| {
        vectorized!(level, s => for row in blocks.get(task) {
            let (image, y) = (row / rows, row % rows);
            if is_common {
                let source = |row| layer.data[(image * height.input + row) * row_len..].as_ptr();
                // SAFETY: this row belongs to this task alone.
                unsafe { sweep_row::<_, true>(s, layer, [image, y], source, address(out.cells())) };
                continue;
            }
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

/// One row for a 3x3 kernel with a padding of 1. The weights stay in registers, and each input is
/// loaded once. `source` gives a row of the image; with `FETCHES`, the later ones follow it in memory.
///
/// # Safety
/// The convolution must be [common](is_common), the rows of `source` whole, and this one the caller's.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn sweep_row<S: Simd, const FETCHES: bool>(
    s: S,
    layer: &Layer,
    [image, y]: [usize; 2],
    source: impl Fn(usize) -> *const f32,
    out: *mut f32,
) {
    let Layer { conv: Convolution { channels, height, width, .. }, weights, finish, .. } = *layer;
    let (row_len, columns, zero) = (width.input * channels, width.output(), s.splat(0.0));
    let (first, middle) = ((image * height.output() + y) * columns * channels, y * height.stride);
    // A row outside the image has weights of zero, and the middle one stands in for it.
    let is_inside = [middle > 0, true, middle + 1 < height.input];
    let rows = [middle - usize::from(is_inside[0]), middle, middle + usize::from(is_inside[2])];
    let rows = rows.map(source);
    for lane in (0..channels).step_by(S::LANES) {
        let mut taps = [[zero; 3]; 3];
        for i in 0..3 {
            for j in 0..3 {
                if is_inside[i] {
                    taps[j][i] = s.load(&weights[(3 * i + j) * channels + lane..]);
                }
            }
        }
        let finisher = finish.of(s, lane);
        // SAFETY: only columns of the image are read, and only those of the output written.
        unsafe {
            // An argument is where a closure may have an attribute.
            let column = identity(
                #[inline(always)]
                |x: usize| {
                    if x >= width.input {
                        return [zero; 3];
                    }
                    let at = x * channels + lane;
                    if FETCHES {
                        hint(rows[2].wrapping_add(at + row_len));
                        hint(rows[2].wrapping_add(at + height.stride * row_len));
                    }
                    [s.read(rows[0].add(at)), s.read(rows[1].add(at)), s.read(rows[2].add(at))]
                },
            );
            let add = identity(
                #[inline(always)]
                |sum, [a, b, c]: [S::Vector; 3], [u, v, w]: [S::Vector; 3]| {
                    c.mul_add(w, b.mul_add(v, a.mul_add(u, sum)))
                },
            );
            let store = identity(
                #[inline(always)]
                |x: usize, sum| {
                    let at = first + x * channels + lane;
                    hint_write(out.wrapping_add(at + columns * channels));
                    finisher.write(sum, out, at, S::LANES)
                },
            );
            if width.stride == 1 {
                let values = column(0);
                let (mut own, mut next) = (add(zero, values, taps[1]), add(zero, values, taps[0]));
                for x in 0..columns {
                    let values = column(x + 1);
                    store(x, add(own, values, taps[2]));
                    (own, next) = (add(next, values, taps[1]), add(zero, values, taps[0]));
                }
            } else {
                let mut own = zero;
                for x in 0..columns {
                    let (centre, right) = (column(2 * x), column(2 * x + 1));
                    store(x, add(add(own, centre, taps[1]), right, taps[2]));
                    own = add(zero, right, taps[0]);
                }
            }
        }
    }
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
