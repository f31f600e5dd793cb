//! `repeat`.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

use crate::dims::{product, sum};

#[derive(Params)]
struct Counts {
    /// How often each element appears: one number, or one for each position along the axis.
    #[param(min = 0, type_info = "int, required")]
    repeats: Vec<i64>,
}

#[derive(Params)]
struct Repeat {
    #[param(flatten)]
    counts: Counts,
    /// The axis to repeat along. Without one the array is flattened first.
    axis: Option<i32>,
}

/// Repeats each element, next to itself.
#[operator(name = "repeat", aliases = ["_np_repeat"])]
impl Operator for Repeat {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let (axis, mut dims) = match self.axis {
            Some(axis) => (axis_index(axis, dims.len())?, dims),
            None => (0, vec![product(&dims)]),
        };
        dims[axis] = match (&self.counts.repeats[..], dims[axis]) {
            (&[count], length) => product(&[length, count]),
            (counts, length) => {
                let (given, fits) =
                    (counts.len(), [UNKNOWN, counts.len() as i64].contains(&length));
                ensure!(fits, "repeats has {given} items for an axis of length {length}");
                sum(counts)
            }
        };
        shapes.set(Out(0), dims)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, out) = (forward.input(0), forward.output_spec(0)?.shape());
        let (data, axis) = match self.axis {
            Some(axis) => (data, axis_index(axis, out.len())?),
            None => (data.reshape(&[data.size()]), 0),
        };
        if let [count] = self.counts.repeats[..] {
            let view = Strided::whole(&data.shape()).repeated(axis + 1, count as usize);
            return Ok(vec![view.select(data, out)]);
        }
        let positions = op("_repeated_positions").attr("repeats", &self.counts.repeats);
        let positions = positions.output(&[out[axis]], DType::I64).call([]);
        Ok(vec![op("take").attr("axis", axis).call([data, positions])])
    }
}

/// Each number from 0 on, as often as its item of `repeats` says.
#[operator(name = "_repeated_positions", inputs = [], internal)]
impl Operator for Counts {
    fn compute(&self, call: &Call) -> Result<()> {
        let repeated = |(position, &count)| std::iter::repeat_n(position, count as usize);
        let positions = (0i64..).zip(&self.repeats).flat_map(repeated);
        call.output_slice(0).iter_mut().zip(positions).for_each(|(out, position)| *out = position);
        Ok(())
    }
}
