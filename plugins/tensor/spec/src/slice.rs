//! A range along each leading axis.

use remx_sdk::prelude::*;

use crate::{Strided, slice_range};

#[derive(Params)]
pub struct Slice {
    /// The first position on each leading axis. Negative ones count from the end.
    pub begin: Vec<Option<i64>>,
    /// The position before which each range stops.
    end: Vec<Option<i64>>,
    /// The distance between positions, which may be negative.
    #[param(default = "()")]
    step: Vec<Option<i64>>,
}

impl Slice {
    /// The start, count and step on an axis.
    fn range(&self, axis: usize, length: i64) -> (i64, usize, i64) {
        let step = self.step.get(axis).copied().flatten().unwrap_or(1);
        let (start, count) = slice_range([self.begin[axis], self.end[axis]], step, length);
        (start, count, step)
    }

    pub fn dims_of_part(&self, mut dims: Vec<i64>) -> Result<Vec<i64>> {
        let (count, rank) = (self.begin.len(), dims.len());
        ensure!(count <= rank, "begin has {count} items, but the array has {rank} dimensions");
        ensure!(self.end.len() == count, "end must have as many items as begin");
        // `step=None` arrives as a tuple of one `None`.
        let fits = [0, count].contains(&self.step.len()) || self.step == [None];
        ensure!(fits, "step must have as many items as begin");
        ensure!(!self.step.contains(&Some(0)), "a step cannot be 0");
        for (axis, dim) in dims[..count].iter_mut().enumerate().filter(|(_, dim)| **dim != UNKNOWN)
        {
            *dim = self.range(axis, *dim).1 as i64;
        }
        Ok(dims)
    }

    pub fn part(&self, shape: &[usize]) -> Strided {
        (0..self.begin.len()).fold(Strided::whole(shape), |view, axis| {
            let (start, count, step) = self.range(axis, shape[axis] as i64);
            view.stepped(axis, start, count, step)
        })
    }
}

/// Of `_slice_assign_scalar`.
#[derive(Params)]
pub struct AssignScalar {
    /// The new value.
    #[param(default = 0)]
    pub scalar: f64,
    #[param(flatten)]
    pub slice: Slice,
}
