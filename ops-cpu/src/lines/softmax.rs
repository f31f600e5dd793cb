//! Softmax and its gradient.

use remx_sdk::simd::{
    Level, MAX_LANES, Simd, Slices, Twice, Vector, hint, interleaved, math, vectorized,
};

use super::simd::largest_lane;
use super::{AHEAD, in_blocks, mul_no_nan};
use crate::scratch::{LINE, Scratch};
use crate::store::Store;

/// Of `factor` times each line, or its logarithm.
#[derive(Clone, Copy)]
pub struct Softmax {
    pub length: usize,
    pub factor: f32,
    pub is_log: bool,
}

impl Softmax {
    /// With `lengths`, so many values of each line take part, and the other results are 0.
    pub fn run(self, level: Level, data: &[f32], lengths: Option<&[f32]>, out: &mut [f32]) {
        in_blocks(out, self.length, |start, out, store| {
            let lengths = lengths.map(|all| &all[start / self.length..]);
            self.run_here(level, &data[start..], lengths, out, store)
        });
    }

    /// As [`Softmax::run`], on this thread.
    pub fn run_here(
        self,
        level: Level,
        data: &[f32],
        lengths: Option<&[f32]>,
        out: &mut [f32],
        store: &Store,
    ) {
        let Self { length, factor, is_log } = self;
        let powers = &mut Scratch::new(length + MAX_LANES)[..];
        let lines = data.chunks(length).zip(out.chunks_mut(length)).enumerate();
        interleaved!(level, s => for (index, (line, out)) in lines {
            let used = lengths.map_or(length, |all| length.min(all[index].ceil() as usize));
            let (line, (out, unused)) = (&line[..used], out.split_at_mut(used));
            if !unused.is_empty() {
                unused.fill(0.0);
            }
            let top = largest(s, line, s.splat(factor));
            let total = exponentials(s, line, [factor, top], powers);
            if is_log {
                let (factor, top, total) = (s.splat(factor), s.splat(top), s.splat(total.ln()));
                store.fill(s, out, #[inline(always)] |at| s.load(&line[at..]) * factor - top - total);
            } else {
                let share = s.splat(total.recip());
                store.fill(s, out, #[inline(always)] |at| s.load(&powers[at..at + s.lanes()]) * share);
            }
        })
    }
}

/// It ignores NaN, which makes the sum of the exponentials NaN anyway.
#[inline(always)]
fn largest<S: Simd>(s: S, line: &[f32], factor: S::Vector) -> f32 {
    let mut lanes = [f32::NEG_INFINITY; MAX_LANES];
    if line.len() < S::LANES {
        s.store(s.load(line) * factor, &mut lanes[..line.len()]);
    } else {
        let mut tops = [s.load(&line[line.len() - S::LANES..]) * factor; 2];
        for pair in line.chunks_exact(2 * S::LANES) {
            tops[0] = (s.load(pair) * factor).max_or(tops[0]);
            tops[1] = (s.load(&pair[S::LANES..]) * factor).max_or(tops[1]);
        }
        let rest = &line[line.len() / (2 * S::LANES) * (2 * S::LANES)..];
        if rest.len() >= S::LANES {
            tops[0] = (s.load(rest) * factor).max_or(tops[0]);
        }
        s.store(tops[0].max_or(tops[1]), &mut lanes);
    }
    largest_lane(&mut lanes)
}

/// Writes `exp(line * factor - top)`, and returns the sum.
#[inline(always)]
fn exponentials<S: Simd>(s: S, line: &[f32], [factor, top]: [f32; 2], out: &mut [f32]) -> f32 {
    let (wide, ahead) = (Twice::of(s), line.len().max(AHEAD));
    let (most, rest) = line.split_at(line.len() / wide.lanes() * wide.lanes());
    for (from, to) in most.chunks_exact(wide.lanes()).zip(out.chunks_exact_mut(wide.lanes())) {
        (0..from.len()).step_by(LINE).for_each(|at| hint(from.as_ptr().wrapping_add(at + ahead)));
        wide.store(exponential(wide, from, [factor, top]), to);
    }
    for (from, to) in rest.chunks(S::LANES).zip(out[most.len()..].chunks_exact_mut(S::LANES)) {
        hint(from.as_ptr().wrapping_add(ahead));
        s.store(exponential(s, from, [factor, top]), to);
    }
    s.sum(&out[..line.len()])
}

#[inline(always)]
fn exponential<S: Simd>(s: S, from: &[f32], [factor, top]: [f32; 2]) -> S::Vector {
    math::exp_of_negative(s, s.load(from) * s.splat(factor) - s.splat(top))
}

/// `factor * y * (head - sum(head * y))` for each line of the results `y`.
pub fn softmax_gradient(
    level: Level,
    operands: [&[f32]; 2],
    length: usize,
    factor: f32,
    out: &mut [f32],
) {
    in_blocks(out, length, |start, out, _| {
        softmax_gradient_here(level, operands.map(|all| &all[start..]), length, factor, out)
    });
}

/// As [`softmax_gradient`], on this thread. A product with 0 is 0, so what is masked takes no part.
pub fn softmax_gradient_here(
    level: Level,
    [heads, results]: [&[f32]; 2],
    length: usize,
    factor: f32,
    out: &mut [f32],
) {
    let lines = heads.chunks(length).zip(results.chunks(length)).zip(out.chunks_mut(length));
    vectorized!(level, s => for ((head, y), out) in lines {
        let mut total = s.dot(head, y);
        if total.is_nan() {
            let term = |(&head, &y)| if y == 0.0 { 0.0 } else { mul_no_nan(head, y) };
            total = head.iter().zip(y).map(term).sum();
        }
        let (zero, total, factor) = (s.splat(0.0), s.splat(total), s.splat(factor));
        s.update(out, [head, y], #[inline(always)] |_, [head, y]| {
            let excess = head - total;
            Vector::select(excess.eq(zero) | y.eq(zero), zero, excess * y) * factor
        });
    })
}
