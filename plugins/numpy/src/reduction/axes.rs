//! Which axes a reduction removes.

use remx_sdk::prelude::*;
use remx_tensor_spec::dims::distinct_axes;

/// None means all axes, and an empty tuple none. As in NumPy, a scalar accepts the axes 0 and -1.
pub fn named_axes(axes: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    match axes {
        None => Ok((0..rank).collect()),
        Some([0 | -1]) if rank == 0 => Ok(Vec::new()),
        Some(axes) => distinct_axes(axes, rank),
    }
}

/// Some axes of a shape.
pub struct Over {
    pub shape: Vec<usize>,
    pub axes: Vec<usize>,
}

impl Over {
    pub fn new(data: Value, axes: Option<&[i64]>) -> Result<Self> {
        let shape = data.shape();
        Ok(Self { axes: named_axes(axes, shape.len())?, shape })
    }

    /// How many elements make one result.
    pub fn count(&self) -> usize {
        self.axes.iter().map(|&axis| self.shape[axis]).product()
    }

    pub fn result_shape(&self, keepdims: bool) -> Vec<usize> {
        let length = |(axis, &length)| match self.axes.contains(&axis) {
            true => keepdims.then_some(1),
            false => Some(length),
        };
        self.shape.iter().enumerate().filter_map(length).collect()
    }

    /// Applies a classic reduction, and keeps the axes.
    pub fn reduce(&self, operator: &str, data: Value) -> Value {
        if self.axes.is_empty() {
            return data;
        }
        op(operator).attr("axis", &self.axes).attr("keepdims", true).call([data])
    }

    /// Applies `sum`, `mean` or `prod` with a result of this type, and keeps the axes.
    pub fn reduce_as(&self, operator: &str, data: Value, dtype: DType) -> Value {
        if self.axes.is_empty() || dtype == data.dtype() {
            return self.reduce(operator, data.cast(dtype));
        }
        let call = op(&format!("_{operator}_as")).attr("axis", &self.axes).attr("keepdims", true);
        call.output(&self.result_shape(true), dtype).call([data])
    }

    /// The only output, in its final shape and type.
    pub fn finish(&self, result: Value, keepdims: bool, dtype: DType) -> Result<Vec<Value>> {
        Ok(vec![result.cast(dtype).reshape(&self.result_shape(keepdims))])
    }
}
