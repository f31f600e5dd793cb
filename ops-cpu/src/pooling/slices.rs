//! Pooling along the depth of volumes, which follows the pooling of each slice.

use super::{Reduction, Span, winner};
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks;

pub struct Slices {
    pub reduction: Reduction,
    /// The slices of a volume, and the values of a slice.
    pub depth: usize,
    pub len: usize,
    /// None is empty.
    pub spans: Vec<Span>,
}

impl Slices {
    pub fn forward(&self, level: Level, data: &[f32], out: &mut [f32]) {
        self.by_volumes(data.len(), out, self.spans.len(), |index, out| {
            let volume = &data[index * self.depth * self.len..];
            for (span, out) in self.spans.iter().zip(out.chunks_mut(self.len)) {
                vectorized!(level, s => self.reduce(s, volume, span, out));
            }
        });
    }

    /// Only a maximum reads `data`.
    pub fn backward(&self, level: Level, head: &[f32], data: &[f32], grad: &mut [f32]) {
        let len = self.len;
        self.by_volumes(grad.len(), grad, self.depth, |index, grad| {
            let (mut tops, mut shares) = (Scratch::new(len), Scratch::new(len));
            let heads = head[index * self.spans.len() * len..].chunks(len);
            grad.fill(0.0);
            vectorized!(level, s => for (span, head) in self.spans.iter().zip(heads) {
                shares.iter_mut().zip(head).for_each(|(share, x)| *share = x / span.divisor as f32);
                let covered = span.covered.start * len..span.covered.end * len;
                if self.reduction == Reduction::Mean {
                    for grad in grad[covered].chunks_mut(len) {
                        crate::rows::add(s, &shares, grad);
                    }
                    continue;
                }
                let volume = &data[index * self.depth * len..];
                self.reduce(s, volume, span, &mut tops);
                for (slice, grad) in volume[covered.clone()].chunks(len).zip(grad[covered].chunks_mut(len)) {
                    give_to_winners(s, [slice, &tops], &mut shares, grad);
                }
            });
        });
    }

    /// Calls `body` with the number of each volume, and its `slices` of `out`.
    fn by_volumes(
        &self,
        work: usize,
        out: &mut [f32],
        slices: usize,
        body: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        tasks::for_each_chunk(tasks::threads_for(work / 2), out, slices * self.len, body);
    }

    #[inline(always)]
    fn reduce<S: Simd>(&self, s: S, volume: &[f32], span: &Span, out: &mut [f32]) {
        let divisor = s.splat(span.divisor as f32);
        for (at, out) in (0..).step_by(S::LANES).zip(out.chunks_mut(S::LANES)) {
            let mut total = s.load(&volume[span.covered.start * self.len + at..]);
            for slice in span.covered.start + 1..span.covered.end {
                let next = s.load(&volume[slice * self.len + at..]);
                total = if self.reduction == Reduction::Max {
                    winner(total, next)
                } else {
                    total + next
                };
            }
            s.store(total / divisor, out);
        }
    }
}

/// Moves each share to `grad` where the slice has the maximum, so that no later one gets it too.
#[inline(always)]
fn give_to_winners<S: Simd>(
    s: S,
    [slice, tops]: [&[f32]; 2],
    shares: &mut [f32],
    grad: &mut [f32],
) {
    for at in (0..slice.len()).step_by(S::LANES) {
        let (value, share, zero) = (s.load(&slice[at..]), s.load(&shares[at..]), s.splat(0.0));
        let wins = value.eq(s.load(&tops[at..])) | value.ne(value);
        s.store(s.load(&grad[at..]) + Vector::select(wins, share, zero), &mut grad[at..]);
        s.store(Vector::select(wins, zero, share), &mut shares[at..]);
    }
}
