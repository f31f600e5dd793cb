//! Matrix notation for compositions and gradients. Each value is a batch of matrices.

use remx_sdk::prelude::*;

/// A matrix as a factor of a product, where transposing it costs nothing.
#[derive(Clone, Copy)]
pub struct Factor {
    pub matrix: Value,
    pub transpose: bool,
}

impl From<Value> for Factor {
    fn from(matrix: Value) -> Self {
        Self { matrix, transpose: false }
    }
}

/// The transpose, as a factor.
pub fn t(matrix: Value) -> Factor {
    Factor { matrix, transpose: true }
}

/// The batch's shape, and the numbers of rows and columns.
pub fn split_shape(matrix: Value) -> (Vec<usize>, usize, usize) {
    let mut batch = matrix.shape();
    let (columns, rows) = (batch.pop().unwrap_or(1), batch.pop().unwrap_or(1));
    (batch, rows, columns)
}

pub fn product(left: impl Into<Factor>, right: impl Into<Factor>) -> Value {
    let (left, right) = (left.into(), right.into());
    let stacked = [left, right].map(|factor| {
        let (batch, rows, columns) = split_shape(factor.matrix);
        factor.matrix.reshape(&[batch.iter().product(), rows, columns])
    });
    let call = op("batch_dot").attr("transpose_a", left.transpose);
    let result = call.attr("transpose_b", right.transpose).call(stacked);
    let (_, rows, columns) = split_shape(result);
    result.reshape(&[split_shape(left.matrix).0, vec![rows, columns]].concat())
}

pub fn scaled(value: Value, factor: f64) -> Value {
    if factor == 1.0 { value } else { value * factor }
}

pub fn permuted(value: Value, axes: &[usize]) -> Value {
    if axes.is_sorted() { value } else { op("transpose").attr("axes", axes).call([value]) }
}

pub fn transposed(matrix: Value) -> Value {
    let (batch, rows, columns) = split_shape(matrix);
    let stacked = matrix.reshape(&[batch.iter().product(), rows, columns]);
    permuted(stacked, &[0, 2, 1]).reshape(&[batch, vec![columns, rows]].concat())
}

pub fn transposed_if(transpose: bool, matrix: Value) -> Value {
    if transpose { transposed(matrix) } else { matrix }
}

/// Vectors as matrices of one column.
pub fn as_column(vector: Value) -> Value {
    vector.reshape(&[vector.shape(), vec![1]].concat())
}

/// Vectors as matrices of one row.
pub fn as_row(vector: Value) -> Value {
    let mut shape = vector.shape();
    shape.insert(shape.len().saturating_sub(1), 1);
    vector.reshape(&shape)
}

/// One number for each matrix of `like`, in a shape that broadcasts over it.
pub fn per_matrix(numbers: Value, like: Value) -> Value {
    numbers.reshape(&[split_shape(like).0, vec![1, 1]].concat())
}

/// For a square matrix: 1 below the diagonal, 0 on it and -1 above.
pub fn side_of_diagonal(like: Value) -> Value {
    let (_, _, n) = split_shape(like);
    let range = op("_arange").attr("start", 0).attr("stop", n).output(&[n], DType::F32).call([]);
    map([as_column(range), range], |[row, column]| (row - column).sign())
}

/// The lower or the upper triangle, and zeros.
pub fn triangle(matrix: Value, lower: bool) -> Value {
    let is_kept = |side: Expr| if lower { side.ge(0) } else { side.le(0) };
    map([matrix, side_of_diagonal(matrix)], |[x, side]| is_kept(side).select(x, 0))
}

/// The symmetric matrix that has this one's lower triangle.
pub fn mirrored(matrix: Value) -> Value {
    let operands = [matrix, transposed(matrix), side_of_diagonal(matrix)];
    map(operands, |[x, opposite, side]| side.ge(0).select(x, opposite))
}
