//! Any kernel, a few neighbours in a row at a time, through all their channels.

use remx_sdk::simd::{Simd, Twice, Vector};
use smallvec::SmallVec;

use super::Strip;
use crate::convolution::Convolution;
use crate::convolution::product::{Place, Sink};
use crate::widening::Element;

/// The pixels that share each load of a weight. The widths of the usual images are multiples of it.
const PIXELS: usize = 7;

/// # Safety
/// As for [`super::row`].
#[inline(always)]
pub unsafe fn row<S: Simd, E: Element>(
    s: S,
    conv: &Convolution,
    weights: (&Strip, &[f32]),
    place: [usize; 2],
    source: impl Fn(usize) -> *const E,
    sink: &impl Sink,
) {
    // SAFETY: the caller's promise.
    unsafe {
        // NEON has the registers for two of its short vectors, which share each check of a column.
        if const { S::LANES == 4 && S::TILE_VECTORS == 4 } {
            row_in_vectors(Twice::of(s), conv, weights, place, source, sink)
        } else {
            row_in_vectors(s, conv, weights, place, source, sink)
        }
    }
}

/// # Safety
/// As for [`row`].
#[inline(always)]
unsafe fn row_in_vectors<S: Simd, E: Element>(
    s: S,
    conv: &Convolution,
    (strip, weights): (&Strip, &[f32]),
    [y, pixel]: [usize; 2],
    source: impl Fn(usize) -> *const E,
    sink: &impl Sink,
) {
    let Convolution { channels, height, width, .. } = *conv;
    assert!(conv.is_depthwise() && weights.len() == channels * conv.taps());
    let line = |tap: usize| {
        let row = y * height.stride + tap * height.dilation - height.pad;
        (source(row), weights[tap * width.kernel * channels..].as_ptr())
    };
    let lines: SmallVec<[_; 8]> = height.taps_inside(y).map(line).collect();
    let row = Row { conv, strip, lines: &lines, first: pixel * channels };
    let is_plain = width.dilation == 1 && strip.channels.len() >= S::LANES;
    // SAFETY: the caller's promise, and only plain rows are given their own kernel.
    unsafe {
        match (is_plain, width.kernel, width.stride) {
            (true, 3, 1) => row.run::<S, 3, 1>(s, sink),
            (true, 3, 2) => row.run::<S, 3, 2>(s, sink),
            (true, 5, 1) => row.run::<S, 5, 1>(s, sink),
            (true, 5, 2) => row.run::<S, 5, 2>(s, sink),
            (true, 7, 1) => row.run::<S, 7, 1>(s, sink),
            _ => row.run::<S, 1, 1>(s, sink),
        }
    }
}

struct Row<'a, E> {
    conv: &'a Convolution,
    strip: &'a Strip,
    /// The data and the weights for each row of the kernel that is inside the image.
    lines: &'a [(*const E, *const f32)],
    /// The element of the output at which it starts.
    first: usize,
}

impl<E: Element> Row<'_, E> {
    /// Takes `TAPS` taps across at a time, and loads each input once for all of them.
    ///
    /// # Safety
    /// As for [`row`]. Unless `TAPS` is 1, it and `STRIDE` must be those of an undilated kernel, and
    /// the channels must fill a vector.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn run<S: Simd, const TAPS: usize, const STRIDE: usize>(&self, s: S, sink: &impl Sink) {
        let Convolution { channels, width, .. } = *self.conv;
        let (pieces, spacing) = if TAPS == 1 { (width.kernel, width.stride) } else { (1, 1) };
        let (outputs, Strip { channels: own, step, .. }) = (width.output(), self.strip);
        let step = *step;
        for x in (0..outputs).step_by(PIXELS) {
            for lane in self.strip.vectors(S::LANES) {
                let count = if TAPS == 1 { S::LANES.min(own.len()) } else { S::LANES };
                let mut sums = [s.splat(0.0); PIXELS];
                // SAFETY: only columns of the image are read, and only those of the output written.
                unsafe {
                    for &(data, weights) in self.lines {
                        for piece in 0..pieces {
                            let mut taps = [s.splat(0.0); TAPS];
                            for i in 0..TAPS {
                                taps[i] =
                                    s.read_some(weights.add((piece + i) * channels + lane), count);
                            }
                            // A column before the image wraps around to one far beyond it.
                            let left =
                                (x * width.stride + piece * width.dilation).wrapping_sub(width.pad);
                            let mut from = data.wrapping_add(
                                left.wrapping_mul(step).wrapping_add(lane - own.start),
                            );
                            // Spelled out, because a loop that is not unrolled would keep the sums in memory.
                            macro_rules! columns {
                                ($($column:literal)*) => {$(
                                    if $column < (PIXELS - 1) * STRIDE + TAPS
                                        && left.wrapping_add(spacing.wrapping_mul($column)) < width.input
                                    {
                                        let value = E::read(s, from, count);
                                        add_column::<_, TAPS, STRIDE>(&mut sums, &taps, $column, value);
                                    }
                                    from = from.wrapping_add(spacing * step);
                                )*};
                            }
                            columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                            let _ = from;
                        }
                    }
                    let (at, step) = (self.first + x * channels + lane, channels);
                    let place =
                        Place { at, step, filter: lane, count, is_first: true, is_last: true };
                    if x + PIXELS <= outputs {
                        sink.store(s, sums, place);
                    } else {
                        let ragged = sums;
                        for i in 0..outputs - x {
                            sink.store(s, [ragged[i]], Place { at: at + i * step, ..place });
                        }
                    }
                }
            }
        }
    }
}

/// Adds one input to each window that covers it.
#[inline(always)]
fn add_column<V: Vector, const TAPS: usize, const STRIDE: usize>(
    sums: &mut [V; PIXELS],
    taps: &[V; TAPS],
    column: usize,
    value: V,
) {
    for (pixel, sum) in sums.iter_mut().enumerate() {
        if let Some(&tap) = taps.get(column.wrapping_sub(pixel * STRIDE)) {
            *sum = value.mul_add(tap, *sum);
        }
    }
}
