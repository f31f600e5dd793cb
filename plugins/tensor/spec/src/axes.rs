//! Which axes a reduction removes.

use remx_sdk::prelude::*;

use crate::dims::{at_least_1d, distinct_axes, tie};

#[derive(Params)]
pub struct Axes {
    /// The axes to reduce. Without any, all are.
    pub axis: Option<Vec<i64>>,
    /// Keeps the reduced axes, with length 1.
    #[param(default = false)]
    pub keepdims: bool,
    /// Reduces all axes but those in `axis`.
    #[param(default = false)]
    pub exclude: bool,
}

impl Axes {
    /// For each axis, whether it is reduced.
    pub fn reduced(&self, rank: usize) -> Result<Vec<bool>> {
        let named = distinct_axes(self.axis.as_deref().unwrap_or_default(), rank)?;
        Ok((0..rank)
            .map(|axis| named.is_empty() || named.contains(&axis) != self.exclude)
            .collect())
    }

    /// The result's shape, with the reduced axes kept.
    pub fn kept_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let pairs = shape.iter().zip(self.reduced(shape.len())?);
        Ok(pairs.map(|(&dim, reduced)| if reduced { 1 } else { dim }).collect())
    }

    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let reduced = self.reduced(dims.len())?;
        let shown = (0..dims.len()).filter(|&axis| self.keepdims || !reduced[axis]);
        let out = shown.clone().map(|axis| if reduced[axis] { 1 } else { dims[axis] }).collect();
        shapes.set(Out(0), if self.keepdims { out } else { at_least_1d(out) })?;
        tie(shapes, [In(0), Out(0)], shown.zip(0..).filter(|&(axis, _)| !reduced[axis]))
    }
}

/// The result's dimensions when one axis is reduced.
pub fn dims_without_axis(dims: &[i64], axis: usize, keepdims: bool) -> Vec<i64> {
    at_least_1d([&dims[..axis], if keepdims { &[1] } else { &[] }, &dims[axis + 1..]].concat())
}
