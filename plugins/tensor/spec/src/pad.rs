//! Borders around arrays.

use remx_sdk::prelude::*;

use crate::{Literal, Strided};

/// What a border holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Constant(Literal),
    /// The nearest element.
    Edge,
    /// The array, mirrored in its outermost element.
    Reflect,
    /// The array, mirrored just past its outermost element.
    Symmetric,
    Maximum,
    Minimum,
}

impl Border {
    /// `widths` has, for each axis, the width before the array and that after it.
    pub fn around(self, data: Value, widths: &[[usize; 2]]) -> Result<Value> {
        let mut axes = widths.iter().enumerate().rev();
        axes.try_fold(data, |data, (axis, &widths)| self.along(data, axis, widths))
    }

    fn along(self, mut data: Value, axis: usize, mut widths: [usize; 2]) -> Result<Value> {
        let Some(&length) = data.shape().get(axis).filter(|_| widths != [0, 0]) else {
            return Ok(data);
        };
        let has_source = length > 0 || matches!(self, Self::Constant(_));
        ensure!(has_source, "axis {axis} is empty, so only a constant can pad it");
        let border = if self == Self::Reflect && length == 1 { Self::Edge } else { self };
        let skipped = usize::from(border == Self::Reflect);
        while let Some(&current) = data.shape().get(axis).filter(|_| widths != [0, 0]) {
            // A wide mirror image grows in steps, each of which ends where the image turns.
            let most = match border {
                Self::Reflect | Self::Symmetric => {
                    (current - skipped) / (length - skipped) * (length - skipped)
                }
                _ => usize::MAX,
            };
            let step = widths.map(|width| width.min(most));
            let [before, after] = [false, true].map(|is_after| {
                let width = step[usize::from(is_after)];
                (width > 0).then(|| border.strip(data, axis, width, is_after))
            });
            let parts = [before, Some(data), after].into_iter().flatten();
            data = op("Concat").attr("dim", axis).call(parts);
            widths = [widths[0] - step[0], widths[1] - step[1]];
        }
        Ok(data)
    }

    fn strip(self, data: Value, axis: usize, width: usize, is_after: bool) -> Value {
        let shape = data.shape();
        let last = shape[axis] as i64 - 1;
        let (start, step) = match self {
            Self::Reflect => (if is_after { last - 1 } else { width as i64 }, -1),
            Self::Symmetric => (if is_after { last } else { width as i64 - 1 }, -1),
            _ => (if is_after { last } else { 0 }, 0),
        };
        let view = Strided::whole(&shape).stepped(axis, start, width, step);
        let extreme = |name| {
            op(name).attr("axis", axis).attr("keepdims", true).call([data]).broadcast_to(&view.dims)
        };
        match self {
            Self::Constant(value) => value.filled(&view.dims, data.dtype()),
            Self::Maximum => extreme("max"),
            Self::Minimum => extreme("min"),
            _ => view.of(data),
        }
    }
}
