//! Which axes of the operands belong together.

use remx_sdk::prelude::*;

use crate::values::set_output;

/// Axes with one label go together. A label that the output lacks is summed over.
pub type Label = usize;

pub struct Subscripts {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    /// Whether an axis of length 1 is broadcast even if it is summed over.
    pub broadcasts_sums: bool,
}

impl Subscripts {
    /// The length of a label's axes.
    fn length(&self, label: Label, shapes: &mut Shapes) -> Result<i64> {
        let axes = |input: usize| {
            let labels = self.inputs[input].iter().enumerate();
            labels
                .filter(move |(_, other)| **other == label)
                .map(move |(axis, _)| (In(input), axis))
        };
        let inputs = 0..self.inputs.len();
        if !self.broadcasts_sums && !self.output.contains(&label) {
            return shapes.same_dim(inputs.flat_map(axes));
        }
        let mut joint = 1;
        for input in inputs {
            let Some((port, axis)) = axes(input).next() else { continue };
            joint = match (joint, shapes.same_dim(axes(input))?) {
                (1, other) | (other, 1) | (UNKNOWN, other) | (other, UNKNOWN) => other,
                (a, b) if a == b => a,
                (a, b) => bail!(
                    "axis {axis} of {} has length {b}, which cannot be broadcast with {a}",
                    shapes.name(port)
                ),
            };
        }
        Ok(joint)
    }

    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let mut summed = self.inputs.iter().flatten().filter(|label| !self.output.contains(label));
        summed.try_for_each(|&label| self.length(label, shapes).map(drop))?;
        let dims = self.output.iter().map(|&label| self.length(label, shapes));
        let dims = dims.collect::<Result<_>>()?;
        set_output(shapes, dims)
    }
}
