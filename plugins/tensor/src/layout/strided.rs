//! A regular selection from the elements of a dense array.

use remx_sdk::prelude::*;

/// Element `[i, j, ...]` of the selection is the array's element
/// `offset + i * strides[0] + j * strides[1] + ...`.
#[derive(Params, Clone, Debug, PartialEq)]
pub struct Strided {
    pub offset: i64,
    pub dims: Vec<usize>,
    pub strides: Vec<i64>,
}

impl Strided {
    pub fn whole(shape: &[usize]) -> Self {
        let mut strides = vec![1i64; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis].max(1) as i64);
        }
        Self { offset: 0, dims: shape.to_vec(), strides }
    }

    pub fn size(&self) -> usize {
        self.dims.iter().product()
    }

    /// Keeps `count` positions along an axis, `step` apart. A step of 0 repeats one position.
    pub fn stepped(mut self, axis: usize, start: i64, count: usize, step: i64) -> Self {
        self.offset += start * self.strides[axis];
        self.dims[axis] = count;
        if count > 1 {
            self.strides[axis] *= step;
        }
        self
    }

    pub fn narrowed(self, axis: usize, start: usize, count: usize) -> Self {
        self.stepped(axis, start as i64, count, 1)
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permuted(self, order: &[usize]) -> Self {
        let (dims, strides) = order.iter().map(|&i| (self.dims[i], self.strides[i])).unzip();
        Self { dims, strides, ..self }
    }

    /// Inserts an axis along which everything repeats.
    pub fn repeated(mut self, axis: usize, count: usize) -> Self {
        self.dims.insert(axis, count);
        self.strides.insert(axis, 0);
        self
    }
}
