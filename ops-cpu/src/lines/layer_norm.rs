//! Layer normalization and its gradients.

use remx_sdk::parallel;
use remx_sdk::simd::{Level, Simd, Slices, Vector, hint, interleaved, vectorized};

use super::{AHEAD, in_blocks, mul_no_nan};
use crate::rows::add_into_first;
use crate::scratch::Scratch;
use crate::tasks::{self, Shared};

/// Longer runs are added up in `f64`.
const RUN: usize = 4096;

/// The lines are as long as `gamma` and `beta`.
pub fn layer_norm(level: Level, [data, gamma, beta]: [&[f32]; 3], eps: f32, out: &mut [f32]) {
    let length = gamma.len();
    in_blocks(out, length, |start, out, store| {
        interleaved!(level, s => for (line, out) in data[start..].chunks(length).zip(out.chunks_mut(length)) {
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

/// [`layer_norm`] in float64, as plain loops.
pub fn layer_norm_f64(level: Level, [data, gamma, beta]: [&[f64]; 3], eps: f64, out: &mut [f64]) {
    let length = gamma.len();
    parallel::rows(out, length, 2 * length, |index, out| {
        let line = &data[index * length..][..length];
        vectorized!(level, _s => {
            let mean = mean_of(line, |x| x);
            let inverse = (mean_of(line, |x| (x - mean) * (x - mean)) + eps).sqrt().recip();
            for (((out, x), gamma), beta) in out.iter_mut().zip(line).zip(gamma).zip(beta) {
                *out = (x - mean) * inverse * gamma + beta;
            }
        })
    });
}

#[inline(always)]
fn mean_of(line: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let ((blocks, rest), mut sums) = (line.as_chunks::<16>(), [0.0; 16]);
    for block in blocks {
        sums.iter_mut().zip(block).for_each(|(sum, &x)| *sum += term(x));
    }
    (sums.iter().sum::<f64>() + rest.iter().map(|&x| term(x)).sum::<f64>()) / line.len() as f64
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
