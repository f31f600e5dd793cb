//! Diagonals and triangles of matrices.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;
use remx_tensor_spec::dims::distinct_axes;

use crate::values::{arange, flat};

#[derive(Params)]
struct Which {
    /// Which diagonal: 0 is the main one, and positive ones are above it.
    #[param(default = 0)]
    k: i32,
}

/// A diagonal of a matrix. From a vector it makes a square matrix that has it as a diagonal.
#[operator(name = "_np_diag")]
fn diag(which: &Which, data: Value) -> Result<Value> {
    match data.shape()[..] {
        [_] => Ok(diagflat(which, data)),
        ref shape @ [_, _] => Ok(Strided::whole(shape).diagonal([0, 1], which.k.into()).of(data)),
        ref shape => bail!("data must have 1 or 2 dimensions, but has shape {}", Tuple(shape)),
    }
}

/// A square matrix of zeros that has all the elements as a diagonal.
#[operator(name = "_np_diagflat")]
fn diagflat(which: &Which, data: Value) -> Value {
    op("diag").attr("k", which.k).call([flat(data)])
}

/// The matrices in the last two axes, with zeros above a diagonal. A vector is each row of a square.
#[operator(name = "_npi_tril")]
fn lower_triangle(which: &Which, data: Value) -> Result<Value> {
    let (rows, columns) = match data.shape()[..] {
        [] => bail!("data must have at least 1 dimension"),
        [length] => (length, length),
        [.., rows, columns] => (rows, columns),
    };
    // Formulas are fastest in float32, which holds the positions of all but huge matrices.
    let dtype = if rows.max(columns) < 1 << 23 { DType::F32 } else { DType::I64 };
    let last = arange(rows, dtype).reshape(&[rows, 1]) + f64::from(which.k);
    let is_kept = op("_npi_less_equal").call([arange(columns, dtype), last]);
    Ok(map([data, is_kept], |[data, is_kept]| is_kept.select(data, 0)))
}

#[derive(Params)]
struct Plane {
    /// Which diagonal: 0 is the main one, and positive ones are above it.
    #[param(default = 0)]
    offset: i32,
    /// The axis of the rows.
    #[param(default = 0)]
    axis1: i32,
    /// The axis of the columns.
    #[param(default = 1)]
    axis2: i32,
}

/// Takes a diagonal out of matrices, as a new last axis.
#[operator(name = "_np_diagonal")]
fn diagonal(plane: &Plane, data: Value) -> Result<Value> {
    let shape = data.shape();
    let axes = distinct_axes(&[plane.axis1.into(), plane.axis2.into()], shape.len())?;
    Ok(Strided::whole(&shape).diagonal([axes[0], axes[1]], plane.offset.into()).of(data))
}

/// The sum of a diagonal of each matrix.
#[operator(name = "_np_trace", types = |types| crate::types::from_input(types, &crate::types::of_sum))]
fn trace(plane: &Plane, data: Value) -> Result<Value> {
    Ok(op("_np_sum").attr("axis", -1).call([diagonal(plane, data)?]))
}
