//! The positions of extremes.

use std::hint::select_unpredictable;
use std::ops::Range;

use remx_sdk::prelude::*;
use remx_sdk::simd::vectorized;
use remx_tensor_spec::elements::{Elements, PIECE, Reader, pieces};

use super::axes::Axes;
use super::reduce::{better, is_nan};
use crate::dims::Lanes;
use crate::dtypes::fill_indices;
use crate::in_place::TASK;

define! {
    /// The index of the first largest element, or of the first NaN. It has the type of the input.
    "argmax" = Arg<true>;
    /// The index of the first smallest element, or of the first NaN. It has the type of the input.
    "argmin" = Arg<false>;
    /// As `argmax`, in int64.
    "_argmax_int64" = Arg<true, true>, internal();
    /// As `argmin`, in int64.
    "_argmin_int64" = Arg<false, true>, internal();
}

#[derive(Params)]
struct Arg<const MAX: bool, const INT64: bool = false> {
    /// The axis to search. Without one the array is flattened first.
    axis: Option<i32>,
    /// Keeps that axis, with length 1.
    #[param(default = false)]
    keepdims: bool,
}

/// How many elements are compared side by side.
const WIDTH: usize = 16;

#[inline(always)]
fn beats<T: Number, const MAX: bool>(x: T, best: T) -> bool {
    (if MAX { x > best } else { x < best }) | (is_nan(x) & !is_nan(best))
}

/// The first of the best of some elements, each with its place.
#[inline(always)]
fn first_best<T: Number, const MAX: bool>(all: impl Iterator<Item = (usize, T)>) -> (usize, T) {
    let choose = |best: (usize, T), next: (usize, T)| {
        let place = select_unpredictable(beats::<T, MAX>(next.1, best.1), next.0, best.0);
        (place, better::<T, MAX>(next.1, best.1))
    };
    all.reduce(choose).expect("the axis is not empty")
}

/// As [`first_best`], in two passes that use vectors: for the value, and for its place.
fn search_run<T: Number, const MAX: bool>(data: &mut Reader<T>, run: Range<usize>) -> (usize, T) {
    first_best::<T, MAX>(pieces(run).map(|piece| {
        let (start, values) = (piece.start, data.read(piece));
        vectorized!(_s => {
            let ((chunks, rest), mut bests) = (values.as_chunks::<WIDTH>(), [values[0]; WIDTH]);
            for chunk in chunks.iter().chain(values.last_chunk()) {
                (0..WIDTH).for_each(|i| bests[i] = better::<T, MAX>(chunk[i], bests[i]));
            }
            for half in [8, 4, 2, 1] {
                (0..half).for_each(|i| bests[i] = better::<T, MAX>(bests[i], bests[i + half]));
            }
            let unseen = if chunks.is_empty() { rest } else { &[] };
            let best = unseen.iter().fold(bests[0], |best, &x| better::<T, MAX>(x, best));
            let mut place = u32::MAX;
            for (i, &x) in values.iter().enumerate() {
                place = place.min(if (x == best) | is_nan(x) { i as u32 } else { u32::MAX });
            }
            (start + place as usize, best)
        })
    }))
}

/// Finds the results from `start` on, for lanes whose elements follow each other.
fn search_along<T: Number, const MAX: bool>(
    data: Elements<T>,
    length: usize,
    start: usize,
    positions: &mut [i64],
) {
    let mut reader = data.reader();
    for (first, position) in (start * length..).step_by(length).zip(positions) {
        let (lane, end) = (first..first + length, first + length);
        let (place, _) = if length < WIDTH {
            first_best::<T, MAX>((first..).zip(reader.read(lane).iter().copied()))
        } else if length <= TASK {
            search_run::<T, MAX>(&mut reader, lane)
        } else {
            let part = |task: usize| first + task * TASK..end.min(first + (task + 1) * TASK);
            let search = |task| search_run::<T, MAX>(&mut data.reader(), part(task));
            first_best::<T, MAX>(parallel::map(length.div_ceil(TASK), search).into_iter())
        };
        *position = (place - first) as i64;
    }
}

/// The same for lanes that lie side by side. `positions` holds zeros.
fn search_across<T: Number, const MAX: bool>(
    mut data: Reader<T>,
    Lanes { length, inner, .. }: Lanes,
    mut start: usize,
    mut positions: &mut [i64],
) {
    let mut bests = Vec::new();
    while !positions.is_empty() {
        let (run, rest) = positions.split_at_mut(positions.len().min(inner - start % inner));
        let (first, width) = (start / inner * length * inner + start % inner, run.len());
        data.read(first..first + width).clone_into(&mut bests);
        vectorized!(_s => for index in 1..length {
            let row = data.read(first + index * inner..first + index * inner + width);
            for ((&x, best), position) in row.iter().zip(&mut bests).zip(&mut *run) {
                *position = (*position).max(if beats::<T, MAX>(x, *best) { index as i64 } else { 0 });
                *best = better::<T, MAX>(x, *best);
            }
        });
        (start, positions) = (start + width, rest);
    }
}

#[operator(zero_gradient)]
impl<const MAX: bool, const INT64: bool> Operator for Arg<MAX, INT64> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if let Some(shape) = shapes.known(In(0)) {
            let length = Lanes::along(&shape, self.axis)?.length;
            ensure!(length > 0, "an empty axis has no largest or smallest element");
        }
        let axis = self.axis.map(|axis| vec![axis.into()]);
        Axes { axis, keepdims: self.keepdims, exclude: false }.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if INT64 { types.set(Out(0), DType::I64) } else { types.all_same() }
    }

    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let lanes = Lanes::along(call.shape(In(0)), self.axis)?;
        let data = Elements::<T>::of(call, 0);
        let count =
            (parallel::GRAIN / lanes.length).max(lanes.inner.min(PIECE / 4)).clamp(1, PIECE);
        fill_indices(
            call,
            0,
            (count, count * lanes.length),
            &|start, positions| match lanes.inner {
                1 => search_along::<T, MAX>(data, lanes.length, start, positions),
                _ => search_across::<T, MAX>(data.reader(), lanes, start, positions),
            },
        )
    }

    /// Before 0.9.5 an axis of -1 meant none.
    fn upgrade(version: u32, attrs: &mut Vec<(String, String)>) {
        attrs.retain(|(key, value)| version >= 905 || key != "axis" || value != "-1");
    }
}

/// `argmax` along axis 1.
#[operator]
fn argmax_channel(data: Value) -> Value {
    op("argmax").attr("axis", 1).call([data])
}

#[cfg(test)]
mod tests {
    use remx_sdk::DType;
    use remx_sdk::testing::Case;

    #[test]
    fn the_first_extreme_or_nan_wins() {
        let data = [1.0, 3.0, 3.0, 5.0, f32::NAN, f32::NAN];
        let out = Case::new("argmax").attr("axis", 1).input(&[2, 3], &data).run().unwrap();
        assert_eq!(out[0].as_slice().unwrap(), [1.0, 1.0]);
    }

    #[test]
    fn the_first_extreme_is_found_in_lanes_of_any_length_and_direction() {
        for (length, inner) in [(5, 1), (16, 1), (47, 1), (2051, 1), (140_000, 1), (47, 600)] {
            for (place, mark) in [(0, 9.0), (length / 2, f32::NAN), (length - 1, 9.0)] {
                let value = |i: usize| match i / inner % length {
                    index if index >= place && (index - place) % 3 == 0 => mark,
                    index => (index % 7) as f32,
                };
                for (name, sign) in [("argmax", 1.0), ("argmin", -1.0)] {
                    let data = Vec::from_iter((0..2 * length * inner).map(|i| sign * value(i)));
                    let case = Case::new(name).attr("axis", 1).input(&[2, length, inner], &data);
                    assert!(case.run().unwrap()[0].iter().all(|&found| found == place as f64));
                }
            }
        }
    }

    #[test]
    fn an_index_that_the_type_would_round_is_an_error() {
        let mut data = [0; 3000];
        data[2049] = 1;
        let error = Case::new("argmax").input_as(DType::F16, &[3000], &data).run().unwrap_err();
        assert!(error.message().contains("2049"), "{error}");
    }
}
