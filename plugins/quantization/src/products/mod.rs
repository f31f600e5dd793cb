//! The two operators that multiply 8-bit integers. A backend with such instructions overrides them.
//!
//! Both take int8 or uint8, and their caller states the output. Its sums are exact: as int32, or as
//! the nearest float32.

mod tiles;

use std::ops::Range;

use ndarray::Array2;
use remx_nn_spec::{Axis, ConvolutionGeometry};
use remx_sdk::prelude::*;

use self::tiles::{Bytes, Product};
use crate::float_layer::{AttrMap, call_with};

/// The type to sum in for a result of type `result`. Formulas on float32 are the faster.
pub fn sum_type(result: DType) -> DType {
    if result == DType::I32 { DType::I32 } else { DType::F32 }
}

/// `attrs` are those of a `Convolution` whose output has this shape.
pub fn convolve(attrs: &AttrMap, operands: [Value; 2], shape: &[usize], dtype: DType) -> Value {
    call_with("_int8_convolution", attrs).output(shape, dtype).call(operands)
}

/// `[count, rows, depth]` times `[count, columns, depth]` is `[count, rows, columns]`.
pub fn batch_dot(left: Value, right: Value, dtype: DType) -> Result<Value> {
    let (&[count, rows, _], &[_, columns, _]) = (&left.shape()[..], &right.shape()[..]) else {
        bail!("the factors of a product must have three dimensions");
    };
    Ok(op("_int8_batch_dot").output(&[count, rows, columns], dtype).call([left, right]))
}

/// As a `FullyConnected` without a bias, whose output has this shape.
pub fn dense([data, weight]: [Value; 2], shape: &[usize], dtype: DType) -> Result<Value> {
    let &[columns, depth] = &weight.shape()[..] else { bail!("weight must be a matrix") };
    let rows = shape[..shape.len() - 1].iter().product();
    let (data, weight) = (data.reshape(&[1, rows, depth]), weight.reshape(&[1, columns, depth]));
    Ok(batch_dot(data, weight, dtype)?.reshape(shape))
}

#[derive(Params)]
struct BatchDot {}

/// Multiplies each matrix of `lhs` by the transpose of that of `rhs`.
#[operator(name = "_int8_batch_dot", inputs = ["lhs", "rhs"], internal, zero_gradient)]
impl Operator for BatchDot {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (left, right) = (shapes.rank(In(0), 3)?, shapes.rank(In(1), 3)?);
        shapes.set(In(1), [left[0], UNKNOWN, left[2]])?;
        shapes.set(Out(0), [left[0], left[1], right[1]])
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (left, right) = (Bytes::of(call, 0)?, Bytes::of(call, 1)?);
        let (shape, depth) = (call.shape(Out(0)), call.shape(In(0))[2]);
        let (count, rows, columns) = (shape[0], shape[1], shape[2]);
        let product = Product {
            shape: [count, rows, columns],
            depth,
            left: &|matrix, lines, part| left.rows(matrix * rows, depth, lines, part),
            right: &|matrix, lines, part| right.rows(matrix * columns, depth, lines, part),
        };
        product.write(call)
    }
}

#[derive(Params)]
struct Convolution(remx_nn_spec::Convolution);

/// `Convolution` with the channels second. It never adds a bias.
#[operator(name = "_int8_convolution", inputs = ["data", "weight"], internal, zero_gradient)]
impl Operator for Convolution {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.known(In(0)).map_or(Ok(()), |data| self.0.geometry(&data).map(drop))
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (data, weight) = (Bytes::of(call, 0)?, Bytes::of(call, 1)?);
        let ConvolutionGeometry { batch, channels, filters, groups, axes } =
            self.0.geometry(call.shape(In(0)))?;
        let volume = |side: fn(&Axis) -> usize| axes.iter().map(side).product::<usize>();
        let (channels, filters) = (channels / groups, filters / groups);
        let depth = channels * volume(|axis| axis.kernel);
        let product = Product {
            shape: [batch * groups, filters, volume(|axis| axis.output)],
            depth,
            left: &|matrix, lines, part| weight.rows(matrix % groups * filters, depth, lines, part),
            right: &|matrix, places, part| windows(data, matrix * channels, axes, places, part),
        };
        product.write(call)
    }
}

/// For each of `places`, a `part` of its window over the planes from `first_plane` on.
fn windows(
    data: Bytes,
    first_plane: usize,
    axes: [Axis; 3],
    places: Range<usize>,
    part: Range<usize>,
) -> Array2<f32> {
    let [deep, high, wide] = axes;
    let source = |axis: &Axis, place: usize, tap: usize| {
        let padded = place * axis.stride + tap * axis.dilation;
        padded.checked_sub(axis.pad).filter(|&index| index < axis.input)
    };
    let mut values = scratch::filled(0.0, part.len() * places.len());
    for (index, mut line) in part.clone().zip(values.chunks_mut(places.len())) {
        let (rest, tap_x) = (index / wide.kernel, index % wide.kernel);
        let (rest, tap_y) = (rest / high.kernel, rest % high.kernel);
        let (plane, tap_z) = (first_plane + rest / deep.kernel, rest % deep.kernel);
        // The places of a row at which this tap is inside the image.
        let offset = tap_x * wide.dilation;
        let [first, end] = [wide.pad, wide.pad + wide.input]
            .map(|edge| edge.saturating_sub(offset).div_ceil(wide.stride));

        let (row, mut x) = (places.start / wide.output, places.start % wide.output);
        let (mut z, mut y) = (row / high.output, row % high.output);
        while !line.is_empty() {
            let run;
            (run, line) = line.split_at_mut(line.len().min(wide.output - x));
            let (from, to) = (first.max(x), end.min(x + run.len()));
            if let Some((layer, row)) = source(&deep, z, tap_z).zip(source(&high, y, tap_y))
                && from < to
            {
                let start = ((plane * deep.input + layer) * high.input + row) * wide.input;
                let start = start + from * wide.stride + offset - wide.pad;
                data.widen(start, wide.stride, &mut run[from - x..to - x]);
            }
            (z, y, x) = if y + 1 == high.output { (z + 1, 0, 0) } else { (z, y + 1, 0) };
        }
    }
    let by_tap = Array2::from_shape_vec((part.len(), places.len()), values);
    by_tap.expect("the values fill it").reversed_axes()
}
