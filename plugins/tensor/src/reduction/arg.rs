//! The positions of extremes.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::{Elements, PIECE, Reader, pieces};

use super::axes::Axes;
use super::reduce::is_nan;
use crate::dims::Lanes;
use crate::dtypes::fill_indices;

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

/// Finds the results from `start` on. `positions` holds zeros.
fn search<T: Number, const MAX: bool>(
    mut data: Reader<T>,
    Lanes { length, inner, .. }: Lanes,
    mut start: usize,
    mut positions: &mut [i64],
) {
    let beats =
        |x: T, best: T| (if MAX { x > best } else { x < best }) || (is_nan(x) && !is_nan(best));
    if inner == 1 {
        for (first, position) in (start..).map(|lane| lane * length).zip(positions) {
            let mut best = data.read(first..first + 1)[0];
            for piece in pieces(first..first + length) {
                for (index, &x) in (piece.start - first..).zip(data.read(piece)) {
                    if beats(x, best) {
                        (best, *position) = (x, index as i64);
                    }
                }
            }
        }
        return;
    }
    let mut bests = Vec::new();
    while !positions.is_empty() {
        let (run, rest) = positions.split_at_mut(positions.len().min(inner - start % inner));
        let (first, width) = (start / inner * length * inner + start % inner, run.len());
        data.read(first..first + width).clone_into(&mut bests);
        for index in 1..length {
            let row = data.read(first + index * inner..first + index * inner + width);
            for ((&x, best), position) in row.iter().zip(&mut bests).zip(&mut *run) {
                if beats(x, *best) {
                    (*best, *position) = (x, index as i64);
                }
            }
        }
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
        let count = parallel::GRAIN / lanes.length;
        let count = count.next_multiple_of(lanes.inner.max(1)).max(lanes.inner).clamp(1, PIECE);
        fill_indices(call, 0, (count, count * lanes.length), &|start, positions| {
            search::<T, MAX>(data.reader(), lanes, start, positions);
        })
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
    fn an_index_that_the_type_would_round_is_an_error() {
        let mut data = [0; 3000];
        data[2049] = 1;
        let error = Case::new("argmax").input_as(DType::F16, &[3000], &data).run().unwrap_err();
        assert!(error.message().contains("2049"), "{error}");
    }
}
