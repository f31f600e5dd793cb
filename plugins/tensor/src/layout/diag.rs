//! `diag`.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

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
    fn axes(&self, rank: usize) -> Result<[usize; 2]> {
        let axes = distinct_axes(&[self.axis1.into(), self.axis2.into()], rank)?;
        Ok([axes[0], axes[1]])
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
        let ([rows, columns], k) = (self.axes(dims.len())?, i64::from(self.k));
        let mut length = UNKNOWN;
        if dims[rows] != UNKNOWN && dims[columns] != UNKNOWN {
            length = (dims[rows] + k.min(0)).min(dims[columns] - k.max(0));
            ensure!(length >= 0, "shape {} has no diagonal k = {}", Tuple(&dims), self.k);
        }
        let others = (0..dims.len()).filter(|&axis| axis != rows && axis != columns);
        shapes.set(Out(0), others.map(|axis| dims[axis]).chain([length]))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?.shape());
        let k = self.k.into();
        Ok(vec![match data.shape()[..] {
            [_] => Strided::whole(out).diagonal([0, 1], k).spread(data, out),
            ref shape => Strided::whole(shape).diagonal(self.axes(shape.len())?, k).of(data),
        }])
    }
}
