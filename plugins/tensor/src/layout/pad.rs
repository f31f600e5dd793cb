//! `Pad`.

use remx_sdk::prelude::*;

use super::strided::Strided;
use crate::dims::sum;

#[derive(Choice, PartialEq)]
enum Mode {
    Constant,
    Edge,
    Reflect,
}

#[derive(Params)]
struct Pad {
    /// What the border holds: `constant_value`, the nearest element, or the array mirrored in it.
    mode: Mode,
    /// For each axis, the border's width before it and after it.
    #[param(min = 0)]
    pad_width: Vec<i64>,
    /// The border's value in the mode `constant`.
    #[param(default = 0)]
    constant_value: f64,
}

impl Pad {
    fn border(&self, data: Value, axis: usize, is_after: bool) -> Option<Value> {
        let (shape, width) = (data.shape(), self.pad_width[2 * axis + usize::from(is_after)]);
        let last = *shape.get(axis).filter(|_| width > 0)? as i64 - 1;
        let (start, step) = match self.mode {
            Mode::Reflect => (if is_after { last - 1 } else { width }, -1),
            _ => (if is_after { last } else { 0 }, 0),
        };
        let view = Strided::whole(&shape).stepped(axis, start, width as usize, step);
        Some(match self.mode {
            Mode::Constant => Value::full(&view.dims, data.dtype(), self.constant_value),
            _ => view.select(data, &view.dims),
        })
    }
}

/// Adds a border around an array.
#[operator(name = "Pad", aliases = ["pad"])]
impl Operator for Pad {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let count = 2 * dims.len();
        ensure!(
            self.pad_width.len() == count,
            "pad_width must have {count} items, two for each axis"
        );
        for (dim, widths) in dims.iter_mut().zip(self.pad_width.chunks(2)) {
            let width = widths[0].max(widths[1]);
            let has_source = match self.mode {
                Mode::Constant => true,
                Mode::Edge => *dim > 0,
                Mode::Reflect => *dim > width,
            };
            let fits = has_source || width == 0 || *dim == UNKNOWN;
            ensure!(fits, "an axis of length {dim} is too short for a pad_width of {width}");
            *dim = sum(&[widths[0], *dim, widths[1]]);
        }
        shapes.set(Out(0), dims)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let pad_axis = |data, axis| match [false, true].map(|side| self.border(data, axis, side)) {
            [None, None] => data,
            [before, after] => op("Concat")
                .attr("dim", axis)
                .call([before, Some(data), after].into_iter().flatten()),
        };
        Ok(vec![(0..self.pad_width.len() / 2).rev().fold(forward.input(0), pad_axis)])
    }
}
