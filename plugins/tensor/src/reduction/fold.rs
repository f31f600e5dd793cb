//! The loop of every reduction.

use remx_sdk::parallel::{self, GRAIN};
use remx_sdk::scratch;

use crate::dims::Lanes;

/// The most results that one task builds up side by side.
const COLUMNS: usize = 2048;

/// Merges the `lift`ed elements along the axes marked in `reduced`.
///
/// The order of merging depends on the shape alone, so the number of threads changes no result.
pub fn fold<T: Copy + Sync, A: Copy + Send + Sync>(
    data: &[T],
    (shape, reduced): (&[usize], &[bool]),
    identity: A,
    lift: impl Fn(T) -> A + Sync,
    merge: impl Fn(A, A) -> A + Sync + Copy,
) -> Vec<A> {
    let mut groups: Vec<(usize, bool)> =
        shape.iter().copied().zip(reduced.iter().copied()).collect();
    if data.is_empty() {
        return vec![
            identity;
            groups.iter().filter(|group| !group.1).map(|group| group.0).product()
        ];
    }
    let Some(lanes) = next_lanes(&mut groups) else {
        return data.iter().map(|&x| lift(x)).collect();
    };
    let mut partial = pass(data, lanes, identity, lift, merge);
    while let Some(lanes) = next_lanes(&mut groups) {
        partial = pass(&partial, lanes, identity, |x| x, merge);
    }
    partial
}

/// How many rows of a lane one pass merges into one.
fn block_length(inner: usize) -> usize {
    (2 * GRAIN / inner).max(128)
}

/// Picks the longest run of reduced axes, and leaves `groups` as a pass over it will.
fn next_lanes(groups: &mut Vec<(usize, bool)>) -> Option<Lanes> {
    groups.retain(|&(length, _)| length > 1);
    groups.dedup_by(|next, group| {
        group.0 *= if group.1 == next.1 { next.0 } else { 1 };
        group.1 == next.1
    });
    let axis =
        (0..groups.len()).filter(|&axis| groups[axis].1).max_by_key(|&axis| groups[axis].0)?;
    let lanes = Lanes::around(&groups.iter().map(|group| group.0).collect::<Vec<_>>(), axis);
    groups[axis].0 = lanes.length.div_ceil(block_length(lanes.inner));
    Some(lanes)
}

/// Merges each block of the middle axis.
fn pass<T: Copy + Sync, A: Copy + Send + Sync>(
    data: &[T],
    Lanes { outer, length, inner }: Lanes,
    identity: A,
    lift: impl Fn(T) -> A + Sync,
    merge: impl Fn(A, A) -> A + Sync,
) -> Vec<A> {
    let block = block_length(inner).min(length);
    let blocks = length.div_ceil(block);
    let rows_of = |index: usize| {
        let (lane, first) =
            if blocks == 1 { (index, 0) } else { (index / blocks, index % blocks * block) };
        &data[(lane * length + first) * inner..][..block.min(length - first) * inner]
    };
    let absorb = |totals: &mut [A], row: &[T]| {
        totals.iter_mut().zip(row).for_each(|(total, &x)| *total = merge(*total, lift(x)));
    };
    let mut result = scratch::filled(identity, outer * blocks * inner);
    if inner == 1 {
        parallel::rows(&mut result, 1, block / 2, |index, total| {
            let (chunks, rest) = rows_of(index).as_chunks::<16>();
            if !chunks.is_empty() {
                // Independent totals, so that the loop can use vectors.
                let mut totals = [identity; 16];
                chunks.iter().for_each(|chunk| absorb(&mut totals, chunk));
                for half in [8, 4, 2, 1] {
                    (0..half).for_each(|i| totals[i] = merge(totals[i], totals[i + half]));
                }
                total[0] = totals[0];
            }
            total[0] = rest.iter().fold(total[0], |total, &x| merge(total, lift(x)));
        });
        return result;
    }
    let width = inner.min(COLUMNS);
    parallel::rows(&mut result, width, width * block / 2, |index, mut piece| {
        let mut start = index * width;
        while !piece.is_empty() {
            let column = start % inner;
            let (totals, rest) = piece.split_at_mut(piece.len().min(inner - column));
            rows_of(start / inner)
                .chunks_exact(inner)
                .for_each(|row| absorb(totals, &row[column..]));
            (start, piece) = (start + totals.len(), rest);
        }
    });
    result
}

#[cfg(test)]
mod tests {
    use remx_sdk::Stream;
    use remx_sdk::ndarray::{ArrayViewD, Axis};
    use remx_sdk::rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn sums_over_every_set_of_axes_agree_with_ndarray() {
        let mut random = Stream::seed_from_u64(1);
        let shapes: [&[usize]; 6] =
            [&[], &[3, 1, 4, 2, 5], &[2, 0, 3], &[2, 70_001], &[3, 130, 2100], &[20_000, 3, 2]];
        for shape in shapes {
            let data: Vec<i64> =
                (0..shape.iter().product()).map(|_| random.random_range(0..99)).collect();
            for set in 0..1 << shape.len() {
                let reduced: Vec<bool> =
                    (0..shape.len()).map(|axis| set >> axis & 1 == 1).collect();
                let mut expected = ArrayViewD::from_shape(shape, &data).unwrap().to_owned();
                for axis in (0..shape.len()).rev().filter(|&axis| reduced[axis]) {
                    expected = expected.sum_axis(Axis(axis));
                }
                let sums = fold(&data, (shape, &reduced), 0, |x| x, |a, b| a + b);
                assert!(sums.iter().eq(&expected), "{shape:?} over {reduced:?}");
            }
        }
    }
}
