//! The loop that copies between two selections.

use std::cmp::Reverse;

use remx_sdk::parallel::{self, GRAIN};
use remx_tensor_spec::Strided;

use crate::in_place::TASK;

pub fn fill<T: Copy + Send + Sync>(target: &mut [T], value: T) {
    let part = if target.len() <= TASK { TASK } else { GRAIN };
    parallel::rows(target, part, part, |_, part| part.fill(value));
}

/// Fills all of `target` with the selected elements.
pub fn gather<T: Copy + Send + Sync>(source: &[T], from: &Strided, target: &mut [T]) {
    copy(source, from, target, &Strided::whole(&from.dims));
}

/// As [`gather`] for several targets, which share the threads.
pub fn gather_each<'a, T: Copy + Send + Sync>(
    source: &'a [T],
    parts: impl Iterator<Item = (Strided, &'a mut [T])>,
) {
    let block =
        |(from, target): (Strided, _)| Block::new(&from, target, &Strided::whole(&from.dims));
    run_all(source, source.len(), parts.filter_map(block));
}

/// Puts all of `source` in the selected places.
pub fn scatter<T: Copy + Send + Sync>(source: &[T], target: &mut [T], to: &Strided) {
    copy(source, &Strided::whole(&to.dims), target, to);
}

/// The selections have the same dimensions, and `to` has no place twice.
pub fn copy<T: Copy + Send + Sync>(source: &[T], from: &Strided, target: &mut [T], to: &Strided) {
    run_all(source, to.size(), Block::new(from, target, to).into_iter());
}

/// The copies have about `size` elements in all.
fn run_all<'a, T: Copy + Send + Sync>(
    source: &'a [T],
    size: usize,
    copies: impl Iterator<Item = Block<'a, T>>,
) {
    if size <= TASK {
        return copies.for_each(|block| block.run(source));
    }
    let (limit, mut blocks) = (GRAIN.max(size / (4 * parallel::thread_count())), Vec::new());
    copies.for_each(|whole| whole.split(limit, &mut blocks));
    parallel::each(blocks, |block| block.run(source));
}

/// With its steps in the source and in the target.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    from: i64,
    to: usize,
}

impl Axis {
    /// Takes in the next axis if the two are one run on both sides.
    fn absorb(&mut self, inner: &Self) -> bool {
        let continues =
            self.from == inner.from * inner.length as i64 && self.to == inner.to * inner.length;
        if continues {
            *self = Self { length: self.length * inner.length, ..*inner };
        }
        continues
    }
}

/// Part of a copy. It starts at the first element of `target`, and its axes go inwards there.
struct Block<'a, T> {
    start: i64,
    axes: Vec<Axis>,
    target: &'a mut [T],
}

impl<'a, T: Copy> Block<'a, T> {
    /// A whole copy, unless it is empty.
    fn new(from: &Strided, target: &'a mut [T], to: &Strided) -> Option<Self> {
        if to.size() == 0 {
            return None;
        }
        let (mut start, mut target_start, mut axes) = (from.offset, to.offset, Vec::new());
        for (index, &length) in to.dims.iter().enumerate().filter(|(_, length)| **length > 1) {
            let (mut from, to) = (from.strides[index], to.strides[index]);
            if to < 0 {
                let last = length as i64 - 1;
                (start, target_start, from) =
                    (start + last * from, target_start + last * to, -from);
            }
            axes.push(Axis { length, from, to: to.unsigned_abs() as usize });
        }
        axes.sort_unstable_by_key(|axis| Reverse(axis.to));
        axes.dedup_by(|inner, outer| outer.absorb(inner));
        Some(Self { start, axes, target: &mut target[target_start as usize..] })
    }

    /// Halves the outermost axis until the blocks are small, or would interleave in the target.
    fn split(mut self, limit: usize, blocks: &mut Vec<Self>) {
        self.axes.retain(|axis| axis.length > 1);
        let size: usize = self.axes.iter().map(|axis| axis.length).product();
        let reach: usize = self.axes.iter().skip(1).map(|axis| (axis.length - 1) * axis.to).sum();
        if size <= limit || reach >= self.axes[0].to {
            return blocks.push(self);
        }
        let Axis { length, from, to } = self.axes[0];
        let half = length / 2;
        let (first, second) = self.target.split_at_mut(half * to);
        for (skipped, length, target) in [(0, half, first), (half, length - half, second)] {
            let mut axes = self.axes.clone();
            axes[0].length = length;
            Self { start: self.start + skipped as i64 * from, axes, target }.split(limit, blocks);
        }
    }

    fn run(mut self, source: &[T]) {
        // The axis that is densest in the source joins the innermost one, so that they form a plane.
        if let Some((last, outer)) = self.axes.split_last_mut()
            && last.from.abs() > 1
            && let Some(dense) = outer.iter().position(|axis| axis.from == 1)
        {
            outer[dense..].rotate_left(1);
        }
        nest(source, self.start, &self.axes, self.target);
    }
}

fn nest<T: Copy>(source: &[T], start: i64, axes: &[Axis], target: &mut [T]) {
    match *axes {
        [] => target[0] = source[start as usize],
        [axis] => row(source, start, axis, target),
        [Axis { length, from: 1, to }, Axis { length: count @ 2..=4, from, to: 1 }]
            if to == count =>
        {
            let interleave =
                [interleave::<T, 2>, interleave::<T, 3>, interleave::<T, 4>][count - 2];
            interleave(source, start, from, &mut target[..length * count]);
        }
        [outer, inner] if inner.length < 4 => strips(source, start, outer, inner, target),
        [outer, inner] if outer.length < 8 && inner.from.abs() > 1 => {
            strips(source, start, inner, outer, target)
        }
        [outer, inner] if outer.from == 1 && inner.to == 1 && inner.from > 1 => {
            transpose(&source[start as usize..], outer, inner, target);
        }
        [outer, ref rest @ ..] => {
            for i in 0..outer.length {
                nest(source, start + i as i64 * outer.from, rest, &mut target[i * outer.to..]);
            }
        }
    }
}

/// Fills `target` with the elements of `N` runs, which start `step` apart, in turns.
fn interleave<T: Copy, const N: usize>(source: &[T], start: i64, step: i64, target: &mut [T]) {
    let groups = target.as_chunks_mut::<N>().0;
    let runs: [&[T]; N] =
        std::array::from_fn(|i| &source[(start + i as i64 * step) as usize..][..groups.len()]);
    for at in 0..groups.len() {
        groups[at] = std::array::from_fn(|i| runs[i][at]);
    }
}

/// Fills `target`, which is not empty, with every `N`th element.
fn every<T: Copy, const N: usize>(source: &[T], target: &mut [T]) {
    // The last group may be cut short.
    let last = target.len() - 1;
    target.iter_mut().zip(source.as_chunks::<N>().0).for_each(|(out, group)| *out = group[0]);
    target[last] = source[last * N];
}

/// Copies a plane whose `long` axis makes the better inner loop, in pieces that stay in the cache.
fn strips<T: Copy>(source: &[T], start: i64, long: Axis, short: Axis, target: &mut [T]) {
    const LENGTH: usize = 256;
    for first in (0..long.length).step_by(LENGTH) {
        let piece = Axis { length: LENGTH.min(long.length - first), ..long };
        for i in 0..short.length {
            let start = start + first as i64 * long.from + i as i64 * short.from;
            row(source, start, piece, &mut target[first * long.to + i * short.to..]);
        }
    }
}

/// Copies a plane that is dense along `outer` in the source and along `inner` in the target.
///
/// Each tile passes through a buffer, because rows a power of two apart evict each other.
fn transpose<T: Copy>(source: &[T], outer: Axis, inner: Axis, target: &mut [T]) {
    const SIDE: usize = 32;
    let mut tile = [[source[0]; SIDE]; SIDE];
    for top in (0..outer.length).step_by(SIDE) {
        let height = SIDE.min(outer.length - top);
        for left in (0..inner.length).step_by(SIDE) {
            let width = SIDE.min(inner.length - left);
            for (j, column) in tile[..width].iter_mut().enumerate() {
                let from = &source[top + (left + j) * inner.from as usize..];
                match from.first_chunk() {
                    Some(whole) => *column = *whole,
                    None => column[..height].copy_from_slice(&from[..height]),
                }
            }
            for i in 0..height {
                let out = &mut target[(top + i) * outer.to + left..][..width];
                out.iter_mut().zip(&tile).for_each(|(out, column)| *out = column[i]);
            }
        }
    }
}

#[inline(always)]
fn row<T: Copy>(source: &[T], start: i64, Axis { length, from, to }: Axis, target: &mut [T]) {
    let read = |i: usize| source[(start + i as i64 * from) as usize];
    match (from, to) {
        (1, 1) => target[..length].copy_from_slice(&source[start as usize..][..length]),
        (0, 1) => target[..length].fill(read(0)),
        (2..=4, 1) => {
            let every = [every::<T, 2>, every::<T, 3>, every::<T, 4>][from as usize - 2];
            every(&source[start as usize..], &mut target[..length]);
        }
        (-1, 1) => {
            let backwards = source[..=start as usize].iter().rev();
            target[..length].iter_mut().zip(backwards).for_each(|(out, &x)| *out = x);
        }
        (_, 1) => target[..length].iter_mut().enumerate().for_each(|(i, out)| *out = read(i)),
        _ => (0..length).for_each(|i| target[i * to] = read(i)),
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::Stream;
    use remx_sdk::ndarray::{ArrayD, Axis, Slice};
    use remx_sdk::rand::seq::SliceRandom;
    use remx_sdk::rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn random_selections_agree_with_ndarray_in_both_directions() {
        let mut random = Stream::seed_from_u64(1);
        for trial in 0..300 {
            let (rank, longest) = if trial % 10 == 0 { (3, 30..90) } else { (trial % 5, 1..9) };
            let shape: Vec<usize> =
                (0..rank).map(|_| random.random_range(longest.clone())).collect();
            let numbers: Vec<usize> = (1..=shape.iter().product()).collect();
            let mut expected = ArrayD::from_shape_vec(&shape[..], numbers.clone()).unwrap();
            let mut view = Strided::whole(&shape);
            for (axis, &length) in shape.iter().enumerate() {
                let step = [1, 1, -1, 2, -2][random.random_range(0..5)];
                expected.slice_axis_inplace(Axis(axis), Slice::new(0, None, step));
                let start = if step < 0 { length as i64 - 1 } else { 0 };
                view = view.stepped(axis, start, expected.shape()[axis], step as i64);
            }
            let mut order: Vec<usize> = (0..rank).collect();
            order.shuffle(&mut random);
            let view = view.permuted(&order);
            let expected: Vec<usize> = expected.permuted_axes(order).iter().copied().collect();

            let mut gathered = vec![0; view.size()];
            gather(&numbers, &view, &mut gathered);
            assert_eq!(gathered, expected, "{view:?}");

            let (mut scattered, mut put_back) = (vec![0; numbers.len()], vec![0; numbers.len()]);
            scatter(&gathered, &mut scattered, &view);
            expected.iter().for_each(|&number| put_back[number - 1] = number);
            assert_eq!(scattered, put_back, "{view:?}");
        }
    }
}
