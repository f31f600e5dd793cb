//! The parameters of the operators that reorder axes.

use remx_sdk::prelude::*;

use crate::dims::distinct_axes;

pub trait Permutation: Params + Send + Sync + 'static {
    /// For each axis of the output, the axis of the input.
    fn order(&self, rank: usize) -> Result<Vec<usize>>;
}

#[derive(Params)]
pub struct Transpose {
    /// For each axis of the result, the axis of the input. Without any, the order is reversed.
    #[param(default = "()")]
    axes: Vec<i64>,
}

impl Permutation for Transpose {
    fn order(&self, rank: usize) -> Result<Vec<usize>> {
        if self.axes.is_empty() {
            return Ok((0..rank).rev().collect());
        }
        ensure!(self.axes.len() == rank, "axes {} must have {rank} items", Tuple(&self.axes));
        distinct_axes(&self.axes, rank)
    }
}

#[derive(Params)]
pub struct Swap {
    /// One axis.
    #[param(default = 0)]
    dim1: i32,
    /// The other axis.
    #[param(default = 0)]
    dim2: i32,
}

impl Permutation for Swap {
    fn order(&self, rank: usize) -> Result<Vec<usize>> {
        let mut order: Vec<usize> = (0..rank).collect();
        order.swap(axis_index(self.dim1, rank)?, axis_index(self.dim2, rank)?);
        Ok(order)
    }
}
