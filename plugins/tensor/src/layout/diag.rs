//! `diag`.

use remx_sdk::prelude::*;

use super::strided::Strided;
use crate::dims::{distinct_axes, sum};

#[derive(Params)]
struct Diag {
    /// Which diagonal: 0 is the main one, and positive ones are above it.
    #[param(default = 0)]
    k: i32,
    /// The axis of the rows.
    #[param(default = 0)]
    axis1: i32,
    /// The axis of the columns.
    #[param(default = 1)]
    axis2: i32,
}

impl Diag {
    /// The axes of the rows and of the columns, each with the position where the diagonal starts.
    fn starts(&self, rank: usize) -> Result<[(usize, i64); 2]> {
        let (axes, k) =
            (distinct_axes(&[self.axis1.into(), self.axis2.into()], rank)?, i64::from(self.k));
        Ok([(axes[0], (-k).max(0)), (axes[1], k.max(0))])
    }

    /// The diagonal is the last axis.
    fn diagonal(&self, shape: &[usize], length: usize) -> Result<Strided> {
        let [(rows, top), (columns, left)] = self.starts(shape.len())?;
        let mut view =
            Strided::whole(shape).stepped(rows, top, length, 1).stepped(columns, left, 1, 1);
        view.strides[rows] += view.strides[columns];
        let others = (0..shape.len()).filter(|&axis| axis != rows && axis != columns);
        Ok(view.permuted(&others.chain([rows]).collect::<Vec<_>>()))
    }
}

/// Takes a diagonal out of matrices, as a new last axis. From a vector it makes a square matrix
/// that has the vector as a diagonal.
#[operator(name = "diag")]
impl Operator for Diag {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        if let [length] = dims[..] {
            return shapes.set(Out(0), [sum(&[length, i64::from(self.k).abs()]); 2]);
        }
        let [(rows, top), (columns, left)] = self.starts(dims.len())?;
        let mut length = UNKNOWN;
        if dims[rows] != UNKNOWN && dims[columns] != UNKNOWN {
            length = (dims[rows] - top).min(dims[columns] - left);
            ensure!(length >= 0, "shape {} has no diagonal k = {}", Tuple(&dims), self.k);
        }
        let others = (0..dims.len()).filter(|&axis| axis != rows && axis != columns);
        shapes.set(Out(0), others.map(|axis| dims[axis]).chain([length]))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?.shape());
        Ok(vec![match data.shape()[..] {
            [length] => {
                Self { axis1: 0, axis2: 1, ..*self }.diagonal(out, length)?.spread(data, out)
            }
            ref shape => self.diagonal(shape, out[out.len() - 1])?.select(data, out),
        }])
    }
}
