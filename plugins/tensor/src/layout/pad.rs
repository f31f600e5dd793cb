//! `Pad`.

use remx_sdk::prelude::*;
use remx_tensor_spec::Literal;
use remx_tensor_spec::pad::Border;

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
    constant_value: Literal,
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
        let border = match self.mode {
            Mode::Constant => Border::Constant(self.constant_value),
            Mode::Edge => Border::Edge,
            Mode::Reflect => Border::Reflect,
        };
        let widths = self.pad_width.chunks(2).map(|pair| [pair[0] as usize, pair[1] as usize]);
        Ok(vec![border.around(forward.input(0), &widths.collect::<Vec<_>>())?])
    }
}
