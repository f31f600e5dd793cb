//! Small vectorised loops over contiguous values.

use remx_sdk::simd::{Level, Simd, Slices, Vector, vectorized};

pub fn sum(level: Level, values: &[f32]) -> f32 {
    vectorized!(level, s => s.lane_sums(values).sum())
}

/// Adds in `f64`, so it neither overflows nor loses small terms beside large ones.
pub fn wide_sum(level: Level, values: &[f32]) -> f64 {
    vectorized!(level, _s => {
        let (blocks, rest) = values.as_chunks::<32>();
        let mut sums = [0.0; 32];
        for block in blocks {
            for (sum, &value) in sums.iter_mut().zip(block) {
                *sum += f64::from(value);
            }
        }
        // If it sees how they are added up, the compiler splits the loop's vectors unevenly.
        let mut sums = std::hint::black_box(sums);
        for half in [16, 8, 4, 2, 1] {
            for i in 0..half {
                sums[i] += sums[i + half];
            }
        }
        rest.iter().fold(sums[0], |sum, &value| sum + f64::from(value))
    })
}

/// Adds `from` to `to`, which is no longer.
#[inline(always)]
pub fn add<S: Simd>(s: S, from: &[f32], to: &mut [f32]) {
    let from = &from[..to.len()];
    let whole = to.len() / S::LANES * S::LANES;
    for (from, to) in from.chunks_exact(S::LANES).zip(to.chunks_exact_mut(S::LANES)) {
        s.store(s.load(from) + s.load(to), to);
    }
    if whole < to.len() {
        s.store(s.load(&from[whole..]) + s.load(&to[whole..]), &mut to[whole..]);
    }
}

/// Adds the sum of all rows, which are `step` apart, to `totals`.
pub fn add_column_sums(level: Level, rows: &[f32], step: usize, totals: &mut [f32]) {
    vectorized!(level, s => for (column, totals) in (0..).step_by(s.lanes()).zip(totals.chunks_mut(s.lanes())) {
        let mut sums = [s.splat(0.0); 2];
        for row in rows.chunks_exact(step) {
            sums = [sums[1], sums[0] + s.load(&row[column..])];
        }
        s.store(s.load(totals) + (sums[0] + sums[1]), totals);
    })
}

/// Adds all later chunks of `len` values to the first, in order, and returns that.
pub fn add_into_first(level: Level, values: &mut [f32], len: usize) -> &[f32] {
    let (total, others) = values.split_at_mut(len);
    for other in others.chunks(len) {
        vectorized!(level, s => add(s, other, total));
    }
    total
}
