//! Pooling with any windows. Planes are transposed to `[pixel][plane]`, so each lane has its own.

use super::{Pooling, Reduction, keeps, winner};
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::cells;

fn stage(level: Level, planes: &[f32], len: usize, staged: &mut [f32]) {
    Matrix::row_major(planes, [planes.len() / len, len], len).transposed().pack(
        level,
        staged,
        level.lanes(),
    );
}

fn unstage(level: Level, staged: &[f32], len: usize, planes: &mut [f32]) {
    let by_pixel = Matrix::row_major(staged, [len, planes.len() / len], level.lanes());
    by_pixel.transposed().copy_to(level, cells(planes), len);
}

pub fn forward(level: Level, pooling: &Pooling, data: &[f32], out: &mut [f32]) {
    let ((input, output), lanes) = (pooling.plane_lens(), level.lanes());
    let (mut staged, mut results) = (Scratch::new(input * lanes), Scratch::new(output * lanes));
    for (data, out) in data.chunks(input * lanes).zip(out.chunks_mut(output * lanes)) {
        stage(level, data, input, &mut staged);
        match pooling.reduction {
            Reduction::Max => {
                vectorized!(level, s => reduce::<_, true>(s, pooling, &staged, &mut results))
            }
            Reduction::Mean => {
                vectorized!(level, s => reduce::<_, false>(s, pooling, &staged, &mut results))
            }
        }
        unstage(level, &results, output, out);
    }
}

pub fn backward(level: Level, pooling: &Pooling, head: &[f32], data: &[f32], grad: &mut [f32]) {
    let ((input, output), lanes) = (pooling.plane_lens(), level.lanes());
    let (mut heads, mut sums) = (Scratch::new(output * lanes), Scratch::new(input * lanes));
    let mut staged = Scratch::new(if data.is_empty() { 0 } else { input * lanes });
    for (index, (head, grad)) in
        head.chunks(output * lanes).zip(grad.chunks_mut(input * lanes)).enumerate()
    {
        stage(level, head, output, &mut heads);
        sums.fill(0.0);
        match pooling.reduction {
            Reduction::Max => {
                stage(level, &data[index * input * lanes..][..grad.len()], input, &mut staged);
                vectorized!(level, s => distribute::<_, true>(s, pooling, &heads, &staged, &mut sums))
            }
            Reduction::Mean => {
                vectorized!(level, s => distribute::<_, false>(s, pooling, &heads, &[], &mut sums))
            }
        }
        unstage(level, &sums, input, grad);
    }
}

#[inline(always)]
fn reduce<S: Simd, const MAX: bool>(s: S, pooling: &Pooling, staged: &[f32], results: &mut [f32]) {
    let line = pooling.width * S::LANES;
    for (i, (down, results)) in
        pooling.rows.iter().zip(results.chunks_mut(pooling.columns.len() * S::LANES)).enumerate()
    {
        for (j, (across, result)) in
            pooling.columns.iter().zip(results.chunks_exact_mut(S::LANES)).enumerate()
        {
            let (left, right) = (across.covered.start * S::LANES, across.covered.end * S::LANES);
            let mut total = s.splat(if MAX { f32::NEG_INFINITY } else { 0.0 });
            for y in down.covered.clone() {
                for pixel in staged[y * line + left..y * line + right].chunks_exact(S::LANES) {
                    total = if MAX { winner(total, s.load(pixel)) } else { total + s.load(pixel) };
                }
            }
            s.store(if MAX { total } else { total / s.splat(pooling.divisor(i, j)) }, result);
        }
    }
}

#[inline(always)]
fn distribute<S: Simd, const MAX: bool>(
    s: S,
    pooling: &Pooling,
    heads: &[f32],
    staged: &[f32],
    sums: &mut [f32],
) {
    let (line, zero, one) = (pooling.width * S::LANES, s.splat(0.0), s.splat(1.0));
    for (i, (down, heads)) in
        pooling.rows.iter().zip(heads.chunks(pooling.columns.len() * S::LANES)).enumerate()
    {
        for (j, (across, head)) in
            pooling.columns.iter().zip(heads.chunks_exact(S::LANES)).enumerate()
        {
            let (left, right) = (across.covered.start * S::LANES, across.covered.end * S::LANES);
            let (mut top, mut best, mut place) = (s.splat(f32::NEG_INFINITY), zero, zero);
            for y in if MAX { down.covered.clone() } else { 0..0 } {
                for pixel in staged[y * line + left..y * line + right].chunks_exact(S::LANES) {
                    let stays = keeps(top, s.load(pixel));
                    top = Vector::select(stays, top, s.load(pixel));
                    (best, place) = (Vector::select(stays, best, place), place + one);
                }
            }
            let head =
                if MAX { s.load(head) } else { s.load(head) / s.splat(pooling.divisor(i, j)) };
            place = zero;
            for y in down.covered.clone() {
                for sum in sums[y * line + left..y * line + right].chunks_exact_mut(S::LANES) {
                    let share = if MAX { Vector::select(place.eq(best), head, zero) } else { head };
                    s.store(s.load(sum) + share, sum);
                    place = place + one;
                }
            }
        }
    }
}
