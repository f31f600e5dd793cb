//! The loop of every reduction.

use remx_sdk::parallel::GRAIN;
use remx_sdk::prelude::*;
use remx_sdk::simd::vectorized;
use remx_tensor_spec::elements::{Elements, PIECE, Reader, fill_output, pieces};

use crate::dims::Lanes;

/// How many totals of one lane are built up side by side.
const WIDTH: usize = 16;

/// Merges the `lift`ed elements of input 0 along the axes marked in `reduced`, and fills the output
/// with the `finish`ed totals.
///
/// The order of merging depends on the shape alone, so the number of threads changes no result.
pub fn fold<T: Number, A: Copy + Default + Send + Sync, R: Number>(
    (call, reduced): (&Call, &[bool]),
    identity: A,
    lift: impl Fn(T) -> A + Sync,
    merge: impl Fn(A, A) -> A + Sync + Copy,
    finish: impl Fn(A) -> R + Sync,
) {
    let deliver = |runs, totals: Totals<A>| {
        fill_output(call, 0, runs, &|start, out: &mut [R]| {
            let mut run = vec![identity; out.len()];
            totals(start, &mut run);
            out.iter_mut().zip(run).for_each(|(out, total)| *out = finish(total));
        });
    };
    let data = Elements::<T>::of(call, 0);
    if data.size() == 0 {
        return deliver((PIECE, PIECE), &|_, _| {});
    }
    let mut groups: Vec<(usize, bool)> =
        call.shape(In(0)).iter().copied().zip(reduced.iter().copied()).collect();
    let whole = Lanes { outer: 1, length: 1, inner: data.size() };
    let mut pass = Pass::new(next_lanes(&mut groups).unwrap_or(whole));
    let first = |start, totals: &mut [A]| {
        // Only the usual types are worth compiling for each instruction set.
        if const { matches!((T::DTYPE, R::DTYPE), (DType::F32, DType::F32 | DType::F64)) } {
            vectorized!(_s => pass.absorb(data.reader(), start, totals, &lift, merge))
        } else {
            pass.absorb(data.reader(), start, totals, &lift, merge)
        }
    };
    let Some(mut lanes) = next_lanes(&mut groups) else { return deliver(pass.runs(), &first) };
    let mut partial = pass.collect(identity, &first);
    loop {
        pass = Pass::new(lanes);
        let later = |start, totals: &mut [A]| {
            pass.absorb(Elements::Native(&partial).reader(), start, totals, |x| x, merge);
        };
        let Some(next) = next_lanes(&mut groups) else { return deliver(pass.runs(), &later) };
        (partial, lanes) = (pass.collect(identity, &later), next);
    }
}

/// Merges into a run of identities the elements of the totals from a position on.
type Totals<'a, A> = &'a (dyn Fn(usize, &mut [A]) + Sync);

/// How many rows of a lane one pass merges into one. Fewer give more tasks, but more partial totals.
fn block_length(Lanes { outer, length, inner }: Lanes) -> usize {
    (2 * GRAIN / inner).max((outer * length * inner / (8 * GRAIN)).clamp(32, 128))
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
    groups[axis].0 = lanes.length.div_ceil(block_length(lanes));
    Some(lanes)
}

/// Merges each block of the middle axis.
struct Pass {
    lanes: Lanes,
    block: usize,
    blocks: usize,
}

impl Pass {
    fn new(lanes: Lanes) -> Self {
        let block = block_length(lanes).min(lanes.length);
        Self { lanes, block, blocks: lanes.length.div_ceil(block) }
    }

    /// How many totals one task builds up side by side, and what that costs.
    fn runs(&self) -> (usize, usize) {
        let length = (2 * GRAIN / self.block).next_multiple_of(self.lanes.inner).clamp(1, PIECE);
        (length, length * self.block / 2)
    }

    fn collect<A: Copy + Send>(&self, identity: A, totals: Totals<A>) -> Vec<A> {
        let (Lanes { outer, inner, .. }, (length, cost)) = (self.lanes, self.runs());
        let mut result = scratch::filled(identity, outer * self.blocks * inner);
        parallel::rows(&mut result, length, cost, |index, run| totals(index * length, run));
        result
    }

    /// The first row of a block, and their number.
    #[inline]
    fn rows_of(&self, index: usize) -> (usize, usize) {
        let (lane, first) = match self.blocks {
            1 => (index, 0),
            blocks => (index / blocks, index % blocks * self.block),
        };
        (lane * self.lanes.length + first, self.block.min(self.lanes.length - first))
    }

    #[inline(always)]
    fn absorb<T: Copy + Default, A: Copy>(
        &self,
        mut data: Reader<T>,
        mut start: usize,
        mut totals: &mut [A],
        lift: impl Fn(T) -> A,
        merge: impl Fn(A, A) -> A,
    ) {
        let Lanes { length, inner, .. } = self.lanes;
        if inner == 1 && length < WIDTH {
            // Many short lanes advance together.
            let count = PIECE / WIDTH;
            for (first, totals) in (start..).step_by(count).zip(totals.chunks_mut(count)) {
                let values = data.read(first * length..(first + totals.len()) * length);
                for index in 0..length {
                    for (lane, total) in totals.iter_mut().enumerate() {
                        *total = merge(*total, lift(values[lane * length + index]));
                    }
                }
            }
            return;
        }
        if inner == 1 {
            for (index, total) in (start..).zip(totals) {
                let (first, count) = self.rows_of(index);
                let rest = first + count - count % WIDTH;
                // Independent totals, so that the loop can use vectors.
                let mut totals = [*total; WIDTH];
                for piece in pieces(first..rest) {
                    for chunk in data.read(piece).as_chunks::<WIDTH>().0 {
                        merge_row(&mut totals, chunk, &lift, &merge);
                    }
                }
                for half in [8, 4, 2, 1] {
                    (0..half).for_each(|i| totals[i] = merge(totals[i], totals[i + half]));
                }
                let rest = data.read(rest..first + count);
                *total = rest.iter().fold(totals[0], |total, &x| merge(total, lift(x)));
            }
            return;
        }
        let mut joined = Vec::new();
        while !totals.is_empty() {
            let (column, (first, count)) = (start % inner, self.rows_of(start / inner));
            let (run, rest) = totals.split_at_mut(totals.len().min(inner - column));
            let (width, end) = (run.len(), (first + count) * inner);
            // Many short rows are taken as fewer long ones.
            let rows = if width == inner { (8 * WIDTH / inner).min(count / 8).max(1) } else { 1 };
            joined.clear();
            joined.resize(if rows > 1 { rows * width } else { 0 }, run[0]);
            let sums = if rows > 1 { &mut joined[..] } else { &mut *run };
            for from in (first * inner + column..end).step_by(rows * inner) {
                merge_row(sums, data.read(from..end.min(from + sums.len())), &lift, &merge);
            }
            joined.chunks(width).for_each(|row| merge_row(run, row, &|x| x, &merge));
            (start, totals) = (start + width, rest);
        }
    }
}

#[inline(always)]
fn merge_row<T: Copy, A: Copy>(
    totals: &mut [A],
    row: &[T],
    lift: &impl Fn(T) -> A,
    merge: &impl Fn(A, A) -> A,
) {
    for (total, &x) in totals.iter_mut().zip(row) {
        *total = merge(*total, lift(x));
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::ndarray::{ArrayViewD, Axis};
    use remx_sdk::rand::{Rng, SeedableRng};
    use remx_sdk::testing::Case;
    use remx_sdk::{DType, Stream};

    #[test]
    fn sums_over_every_set_of_axes_agree_with_ndarray() {
        let mut random = Stream::seed_from_u64(1);
        let shapes: [&[usize]; 5] =
            [&[3, 1, 4, 2, 5], &[2, 0, 3], &[2, 70_001], &[3, 130, 2100], &[20_000, 3, 2]];
        for shape in shapes {
            let data: Vec<i32> =
                (0..shape.iter().product()).map(|_| random.random_range(0..99)).collect();
            for set in 1..1 << shape.len() {
                let axes: Vec<usize> = (0..shape.len()).filter(|i| set >> i & 1 == 1).collect();
                let mut expected = ArrayViewD::from_shape(shape, &data).unwrap().to_owned();
                for &axis in axes.iter().rev() {
                    expected = expected.sum_axis(Axis(axis));
                }
                for (dtype, mask) in [(DType::I32, -1), (DType::U8, 255)] {
                    let case = Case::new("sum").attr("axis", &axes).input_as(dtype, shape, &data);
                    let expected = expected.iter().map(|sum| f64::from(sum & mask));
                    let agree = case.run().unwrap()[0].iter().copied().eq(expected);
                    assert!(agree, "{dtype} {shape:?} over {axes:?}");
                }
            }
        }
    }
}
