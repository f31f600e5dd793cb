//! What an array of indices selects.

use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy)]
pub enum Kind {
    /// Each index selects a whole slice across the axis.
    Slices,
    /// Each index selects one element of its own lane along the axis.
    Elements,
    /// Row `i` of the indices holds positions on axis `i`.
    Coordinates,
}

/// What becomes of an index that is out of range.
#[derive(Choice, Clone, Copy)]
pub enum Mode {
    Clip,
    Raise,
    Wrap,
}

#[derive(Params, Clone, Copy)]
pub struct Lookup {
    pub kind: Kind,
    /// Without one the array counts as flat.
    pub axis: Option<i32>,
    pub mode: Mode,
}

impl Lookup {
    pub const COORDINATES: Self = Self { kind: Kind::Coordinates, axis: None, mode: Mode::Raise };

    pub fn elements(axis: Option<i32>, mode: Mode) -> Self {
        Self { kind: Kind::Elements, axis, mode }
    }

    fn call(self, operator: &str, values: Value, indices: Value, shape: &[usize]) -> Value {
        let call = op(operator).attr("kind", self.kind).attr("axis", self.axis);
        call.attr("mode", self.mode).output(shape, values.dtype()).call([values, indices])
    }

    /// The selected elements of `data`, in this shape.
    pub fn select(self, data: Value, indices: Value, shape: &[usize]) -> Value {
        self.call("_lookup", data, indices, shape)
    }

    /// An array of `shape` with `values` added in the selected places, and zero elsewhere.
    pub fn spread(self, values: Value, indices: Value, shape: &[usize]) -> Value {
        self.call("_spread_lookup", values, indices, shape)
    }
}
