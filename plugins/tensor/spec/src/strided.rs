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

    pub fn reversed(self, axis: usize) -> Self {
        let length = self.dims[axis];
        self.stepped(axis, length as i64 - 1, length, -1)
    }

    /// Replaces two axes by their diagonal `k`, as the last axis. Positive ones are above the main.
    pub fn diagonal(self, [rows, columns]: [usize; 2], k: i64) -> Self {
        let (top, left) = ((-k).max(0), k.max(0));
        let length = (self.dims[rows] as i64 - top).min(self.dims[columns] as i64 - left).max(0);
        let mut view = self.stepped(rows, top, length as usize, 1).stepped(columns, left, 1, 1);
        view.strides[rows] += view.strides[columns];
        let others = (0..view.dims.len()).filter(|&axis| axis != rows && axis != columns);
        let order: Vec<usize> = others.chain([rows]).collect();
        view.permuted(&order)
    }
}

/// In a composition or a gradient.
impl Strided {
    fn call(&self, operator: &str, input: Value, shape: &[usize]) -> Value {
        let call = op(operator).attr("offset", self.offset).attr("dims", &self.dims);
        call.attr("strides", &self.strides).output(shape, input.dtype()).call([input])
    }

    /// The selected elements of `data`, in this shape.
    pub fn select(&self, data: Value, shape: &[usize]) -> Value {
        self.call("_strided", data, shape)
    }

    /// The selected elements of `data`.
    pub fn of(&self, data: Value) -> Value {
        self.select(data, &self.dims)
    }

    /// An array of `shape` with `values` added in the selected places, and zero elsewhere.
    pub fn spread(mut self, values: Value, shape: &[usize]) -> Value {
        if self.size() == 0 {
            return Value::full(shape, values.dtype(), 0.0);
        }
        let values = values.reshape(&self.dims);
        for (dim, _) in self.dims.iter_mut().zip(&self.strides).filter(|(_, step)| **step == 0) {
            *dim = 1;
        }
        let values = values.sum_to(&self.dims);
        let dense = Self::whole(&self.dims).strides;
        let in_order = |axis: usize| self.dims[axis] == 1 || self.strides[axis] == dense[axis];
        if self.size() == shape.iter().product() && (0..dense.len()).all(in_order) {
            return values.reshape(shape);
        }
        self.call("_spread", values, shape)
    }
}

/// The start and the count of Python's `begin:end:step` on an axis. The step is not 0.
pub fn slice_range([begin, end]: [Option<i64>; 2], step: i64, length: i64) -> (i64, usize) {
    let (low, high) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let place = |index: i64| (if index < 0 { index + length } else { index }).clamp(low, high);
    let start = begin.map_or(if step > 0 { low } else { high }, place);
    let stop = end.map_or(if step > 0 { high } else { low }, place);
    let distance = ((stop - start) * step.signum()).max(0) as u64;
    (start, distance.div_ceil(step.unsigned_abs()) as usize)
}
