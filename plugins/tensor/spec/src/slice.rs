//! A range along each leading axis, or along one.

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

#[derive(Params)]
pub struct SliceAxis {
    /// The axis to cut.
    pub axis: i32,
    /// The first position. A negative one counts from the end.
    #[param(type_info = "int, required")]
    begin: i64,
    /// The position before which to stop, or None for the end of the axis.
    #[param(type_info = "int or None, required")]
    end: Option<i64>,
}

impl SliceAxis {
    /// The start and the count.
    pub fn range(&self, length: i64) -> Result<(usize, usize)> {
        let place = |index: i64| if index < 0 { index + length } else { index };
        let (begin, end) = (place(self.begin), self.end.map_or(length, place));
        let fits = 0 <= begin && begin <= end && end <= length;
        ensure!(fits, "begin {begin} and end {end} are no range on an axis of length {length}");
        Ok((begin as usize, (end - begin) as usize))
    }

    pub fn part(&self, shape: &[usize]) -> Result<Strided> {
        let axis = axis_index(self.axis, shape.len())?;
        let (start, count) = self.range(shape[axis] as i64)?;
        Ok(Strided::whole(shape).narrowed(axis, start, count))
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
