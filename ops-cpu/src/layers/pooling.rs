//! Pooling, with vectors across the channels.

use super::bytes::Bytes;
use crate::pooling::{Reduction, Span};
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::{self, Blocks};

/// Images as `[batch, height, width, channels]`.
pub trait Pixels: Copy + Sync {
    /// The elements from `at` on. Lanes past the end are zero.
    fn load<S: Simd>(self, s: S, at: usize) -> S::Vector;
}

impl Pixels for &[f32] {
    #[inline(always)]
    fn load<S: Simd>(self, s: S, at: usize) -> S::Vector {
        s.load(&self[at..])
    }
}

impl Pixels for Bytes<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, s: S, at: usize) -> S::Vector {
        let rest = &self.bytes[at..];
        // SAFETY: no more bytes are read than the slice has.
        unsafe { s.read_some_bytes(rest.as_ptr(), self.is_signed, rest.len().min(S::LANES)) }
    }
}

/// `spans` has the windows down and across.
pub fn pool(
    level: Level,
    reduction: Reduction,
    [down, across]: &[Vec<Span>; 2],
    (data, [height, width, channels]): (impl Pixels, [usize; 3]),
    out: &mut [f32],
) {
    let row_len = across.len() * channels;
    let rows = out.len() / row_len;
    let threads =
        tasks::threads_for((rows / down.len() * height * width * channels).max(out.len()) / 2);
    let blocks = Blocks::about(rows, 8 * threads, 1);
    tasks::for_each_chunk(threads, out, blocks.size * row_len, |task, out| {
        vectorized!(level, s => for (row, out) in blocks.get(task).zip(out.chunks_mut(row_len)) {
            let (top, rows) = (row / down.len() * height, &down[row % down.len()]);
            for (columns, out) in across.iter().zip(out.chunks_mut(channels)) {
                let window = Window { data, top, width, channels, rows, columns };
                let mut lane = 0;
                while lane < channels {
                    lane += match (reduction, channels - lane >= 4 * s.lanes()) {
                        (Reduction::Max, true) => window.reduce::<_, true, 4>(s, lane, out),
                        (Reduction::Max, false) => window.reduce::<_, true, 1>(s, lane, out),
                        (Reduction::Mean, true) => window.reduce::<_, false, 4>(s, lane, out),
                        (Reduction::Mean, false) => window.reduce::<_, false, 1>(s, lane, out),
                    };
                }
            }
        })
    });
}

struct Window<'a, P> {
    data: P,
    /// The rows of the images before its own.
    top: usize,
    width: usize,
    channels: usize,
    rows: &'a Span,
    columns: &'a Span,
}

impl<P: Pixels> Window<'_, P> {
    /// Fills `VECTORS` vectors of `out` from `lane` on, and returns how many lanes that is.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn reduce<S: Simd, const MAX: bool, const VECTORS: usize>(
        &self,
        s: S,
        lane: usize,
        out: &mut [f32],
    ) -> usize {
        let is_empty = self.rows.covered.is_empty() || self.columns.covered.is_empty();
        let lowest = if is_empty { f32::MIN } else { f32::NEG_INFINITY };
        let mut totals = [s.splat(if MAX { lowest } else { 0.0 }); VECTORS];
        for y in self.rows.covered.clone() {
            // A sum for each row keeps the rounding of a large window small.
            let mut parts = if MAX { totals } else { [s.splat(0.0); VECTORS] };
            for x in self.columns.covered.clone() {
                let pixel = ((self.top + y) * self.width + x) * self.channels + lane;
                for j in 0..VECTORS {
                    let value = self.data.load(s, pixel + j * S::LANES);
                    parts[j] = match MAX {
                        true => Vector::select(value.ne(value), value, value.max_or(parts[j])),
                        false => parts[j] + value,
                    };
                }
            }
            for j in 0..VECTORS {
                totals[j] = if MAX { parts[j] } else { totals[j] + parts[j] };
            }
        }
        let divisor = s.splat((self.rows.divisor * self.columns.divisor).max(1) as f32);
        for j in 0..VECTORS {
            let result = if MAX { totals[j] } else { totals[j] / divisor };
            s.store(result, &mut out[lane + j * S::LANES..]);
        }
        VECTORS * S::LANES
    }
}
