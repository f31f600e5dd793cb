//! Softmax and layer normalization of contiguous lines, each of which is read from memory once.

use remx_sdk::simd::{
    Level, MAX_LANES, Simd, Slices, Twice, Vector, hint, interleaved, math, vectorized,
};

use crate::rows::add_into_first;
use crate::scratch::{LINE, Scratch};
use crate::store::Store;
use crate::tasks::{self, Blocks, Shared};

/// Calls `body` with blocks of whole lines, and the way to store them.
fn in_blocks(
    (data, length): (&[f32], usize),
    out: &mut [f32],
    body: impl Fn(&[f32], &mut [f32], &Store) + Sync,
) {
    let threads = tasks::threads_for(2 * data.len());
    let size = Blocks::about(data.len() / length, 8 * threads, 1).size * length;
    tasks::for_each_chunk(threads, out, size, |task, out| {
        body(&data[task * size..][..out.len()], out, &Store::for_output(data.len()))
    });
}

/// Of `factor` times each line, or its logarithm.
pub fn softmax(level: Level, lines: (&[f32], usize), factor: f32, log: bool, out: &mut [f32]) {
    in_blocks(lines, out, |data, out, store| {
        let powers = &mut Scratch::new(lines.1 + MAX_LANES)[..];
        interleaved!(level, s => for (line, out) in data.chunks(lines.1).zip(out.chunks_mut(lines.1)) {
            let top = largest(s, line, s.splat(factor));
            let total = exponentials(s, line, [factor, top], powers);
            if log {
                let (factor, top, total) = (s.splat(factor), s.splat(top), s.splat(total.ln()));
                store.fill(s, out, #[inline(always)] |at| s.load(&line[at..]) * factor - top - total);
            } else {
                let share = s.splat(total.recip());
                store.fill(s, out, #[inline(always)] |at| s.load(&powers[at..at + s.lanes()]) * share);
            }
        })
    });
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
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|i| {
            lanes[i] = if lanes[i] > lanes[i + half] { lanes[i] } else { lanes[i + half] }
        });
    }
    lanes[0]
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

/// How many values ahead the next lines are fetched, at least.
const AHEAD: usize = 1024;
/// Longer runs are added up in `f64`.
const RUN: usize = 4096;

/// The lines are as long as `gamma` and `beta`.
pub fn layer_norm(level: Level, [data, gamma, beta]: [&[f32]; 3], eps: f32, out: &mut [f32]) {
    let length = gamma.len();
    in_blocks((data, length), out, |data, out, store| {
        interleaved!(level, s => for (line, out) in data.chunks(length).zip(out.chunks_mut(length)) {
            let (mean, inverse) = statistics(s, line, eps);
            let (mean, inverse) = (s.splat(mean), s.splat(inverse));
            store.fill(s, out, #[inline(always)] |at| {
                hint(line.as_ptr().wrapping_add(at + length.max(AHEAD)));
                let standard = (s.load(&line[at..]) - mean) * inverse;
                standard.mul_add(s.load(&gamma[at..]), s.load(&beta[at..]))
            });
        })
    });
}

/// The gradients of [`layer_norm`]'s data, gamma and beta. With `y = (x - mean) / deviation` and
/// `g = head * gamma`, that of the data is `(g - mean(g) - y * mean(g * y)) / deviation`.
pub fn layer_norm_gradient(
    level: Level,
    [head, data, gamma]: [&[f32]; 3],
    eps: f32,
    [to_data, to_gamma, to_beta]: [&mut [f32]; 3],
) {
    let (length, count) = (gamma.len(), data.len() / gamma.len());
    // Each block has its own sums for gamma and beta, so their rounding does not depend on the threads.
    let (size, mut sums) =
        (count.isqrt() * length, Scratch::new(2 * length * count.div_ceil(count.isqrt())));
    let (threads, shared) = (tasks::threads_for(4 * data.len()), Shared::new(&mut sums));
    tasks::for_each_chunk(threads, to_data, size, |task, out| {
        // SAFETY: each task has its own part.
        let (sums, mut terms) =
            (unsafe { shared.part(2 * length * task, 2 * length) }, Scratch::new(length));
        sums.fill(0.0);
        let (to_gamma, to_beta) = sums.split_at_mut(length);
        let lines = head[task * size..].chunks(length).zip(data[task * size..].chunks(length));
        vectorized!(level, s => for ((head, line), out) in lines.zip(out.chunks_mut(length)) {
            let (mean, inverse) = statistics(s, line, eps);
            let (head, line, out, terms) = (&head[..length], &line[..length], &mut out[..length], &mut terms[..length]);
            let (gamma, to_gamma, to_beta) = (&gamma[..length], &mut to_gamma[..length], &mut to_beta[..length]);
            for i in 0..length {
                let (head, y) = (head[i], (line[i] - mean) * inverse);
                (to_gamma[i], to_beta[i]) = (to_gamma[i] + mul_no_nan(head, y), to_beta[i] + head);
                (out[i], terms[i]) = (head * gamma[i], mul_no_nan(head * gamma[i], y));
            }
            let (shift, scale) = (s.sum(out) / length as f32, s.sum(terms) / length as f32);
            for (g, x) in out.iter_mut().zip(line) {
                *g = mul_no_nan(*g - shift - mul_no_nan(scale, (x - mean) * inverse), inverse);
            }
        })
    });
    let (gammas, betas) = add_into_first(level, &mut sums, 2 * length).split_at(length);
    to_gamma.copy_from_slice(gammas);
    to_beta.copy_from_slice(betas);
}

/// A gradient of zero stays zero, so that a line of NaN that is masked out later spoils nothing.
#[inline(always)]
fn mul_no_nan(gradient: f32, factor: f32) -> f32 {
    if gradient == 0.0 { 0.0 } else { gradient * factor }
}

/// The mean, and the inverse of the standard deviation.
#[inline(always)]
fn statistics<S: Simd>(s: S, line: &[f32], eps: f32) -> (f32, f32) {
    let (mean, mut total) = (s.sum(line) / line.len() as f32, 0.0);
    for run in line.chunks(RUN) {
        let (mut sums, blocks) = ([s.splat(0.0); 4], run.chunks_exact(4 * S::LANES));
        let vectors = blocks.remainder().chunks_exact(S::LANES);
        let rest: f32 = vectors.remainder().iter().map(|x| (x - mean) * (x - mean)).sum();
        for vector in vectors {
            let distance = s.load(vector) - s.splat(mean);
            sums[0] = distance.mul_add(distance, sums[0]);
        }
        for block in blocks {
            for (i, sum) in sums.iter_mut().enumerate() {
                let distance = s.load(&block[i * S::LANES..]) - s.splat(mean);
                *sum = distance.mul_add(distance, *sum);
            }
        }
        total += f64::from(((sums[0] + sums[1]) + (sums[2] + sums[3])).sum() + rest);
    }
    (mean, (total as f32 / line.len() as f32 + eps).sqrt().recip())
}
