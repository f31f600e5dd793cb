//! Loops over whole slices.

use super::{MAX_LANES, Simd, Vector};

/// Longer runs are added up in `f64`.
const RUN: usize = 4096;

/// The loops that most kernels are made of, for every [`Simd`].
pub trait Slices: Simd {
    /// Replaces each vector of `out` by `formula` of itself and of the operands' vectors. The operands
    /// must be at least as long. Lanes past the end are 0, and their results are dropped.
    #[inline(always)]
    #[track_caller]
    fn update<const N: usize>(
        self,
        out: &mut [f32],
        operands: [&[f32]; N],
        mut formula: impl FnMut(Self::Vector, [Self::Vector; N]) -> Self::Vector,
    ) {
        assert!(operands.iter().all(|it| it.len() >= out.len()), "an operand is too short");
        // With one call of the closure, the compiler is sure to inline it.
        let mut at = 0;
        while at < out.len() {
            let (count, mut vectors) = (Self::LANES.min(out.len() - at), [self.splat(0.0); N]);
            // SAFETY: each slice has `count` values at `at`.
            unsafe {
                for i in 0..N {
                    vectors[i] = self.read_some(operands[i].as_ptr().add(at), count);
                }
                let place = out.as_mut_ptr().add(at);
                self.write_some(formula(self.read_some(place, count), vectors), place, count);
            }
            at += Self::LANES;
        }
    }

    #[inline(always)]
    fn sum(self, values: &[f32]) -> f32 {
        let mut total = 0.0;
        for run in values.chunks(RUN) {
            total += f64::from(self.lane_sums(run).sum());
        }
        total as f32
    }

    /// The sum of all vectors of `values`.
    #[inline(always)]
    fn lane_sums(self, values: &[f32]) -> Self::Vector {
        let mut sums = [self.splat(0.0); 4];
        let blocks = values.chunks_exact(4 * Self::LANES);
        for rest in blocks.remainder().chunks(Self::LANES) {
            sums[0] = sums[0] + self.load(rest);
        }
        for block in blocks {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = *sum + self.load(&block[i * Self::LANES..]);
            }
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    /// The sum of the products of two slices of one length.
    #[inline(always)]
    #[track_caller]
    fn dot(self, a: &[f32], b: &[f32]) -> f32 {
        assert!(a.len() == b.len(), "the slices have {} and {} values", a.len(), b.len());
        let mut total = 0.0;
        for (a, b) in a.chunks(RUN).zip(b.chunks(RUN)) {
            let mut sums = [self.splat(0.0); 4];
            let (a, b) = (a.chunks_exact(4 * Self::LANES), b.chunks_exact(4 * Self::LANES));
            for (a, b) in a.remainder().chunks(Self::LANES).zip(b.remainder().chunks(Self::LANES)) {
                sums[0] = self.load(a).mul_add(self.load(b), sums[0]);
            }
            for (a, b) in a.zip(b) {
                for (i, sum) in sums.iter_mut().enumerate() {
                    let at = i * Self::LANES;
                    *sum = self.load(&a[at..]).mul_add(self.load(&b[at..]), *sum);
                }
            }
            total += f64::from(((sums[0] + sums[1]) + (sums[2] + sums[3])).sum());
        }
        total as f32
    }

    /// The greatest value that is not NaN, or minus infinity if there is none.
    #[inline(always)]
    fn max(self, values: &[f32]) -> f32 {
        let mut lanes = [f32::NEG_INFINITY; 2 * MAX_LANES];
        let mut tops = [self.splat(f32::NEG_INFINITY); 2];
        let pairs = values.chunks_exact(2 * Self::LANES);
        let rest = pairs.remainder().iter().fold(f32::NEG_INFINITY, |top, &x| top.max(x));
        for pair in pairs {
            tops[0] = self.load(pair).max_or(tops[0]);
            tops[1] = self.load(&pair[Self::LANES..]).max_or(tops[1]);
        }
        self.store(tops[0].max_or(tops[1]), &mut lanes);
        lanes[..Self::LANES].iter().fold(rest, |top, &x| if x > top { x } else { top })
    }
}

impl<S: Simd> Slices for S {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{Level, vectorized};

    #[test]
    fn every_length_agrees_with_plain_loops() {
        let values: Vec<f32> = (0..150).map(|i| (i * 37 % 101 - 120) as f32).collect();
        for level in Level::all() {
            for length in 0..values.len() - 1 {
                let (a, b, mut out) = (&values[..length], &values[1..=length], vec![2.0; length]);
                let results = vectorized!(level, s => {
                    s.update(&mut out, [a, b], |x, [a, b]| (x * a - b) * 0.5);
                    [s.sum(a), s.dot(a, b), s.max(a)]
                });
                let pairs = || a.iter().zip(b);
                let top = a.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                assert_eq!(results, [a.iter().sum(), pairs().map(|(a, b)| a * b).sum(), top]);
                assert!(out.iter().copied().eq(pairs().map(|(a, b)| a - b / 2.0)));
            }
        }
    }
}
