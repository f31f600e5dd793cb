//! Reading where a mask is set.

use remx_sdk::prelude::*;

use crate::types;
use crate::values::take;

/// For each element of a mask, whether it is set, as 1 or 0.
fn flags(mask: Value) -> Result<Vec<i32>> {
    mask.cast(DType::BOOL).to_vec()
}

/// The positions of the flags that are set.
pub fn set_positions(flags: &[i32]) -> Vec<i64> {
    let mut positions = scratch::filled(0, flags.iter().filter(|&&flag| flag != 0).count() + 1);
    let mut count = 0;
    // Without a branch, which a mask would defeat.
    for (position, &flag) in (0..).zip(flags) {
        positions[count] = position;
        count += usize::from(flag != 0);
    }
    positions.pop();
    positions
}

#[derive(Params)]
struct BooleanMask {
    /// The axis that the mask lies along.
    #[param(default = 0)]
    axis: i32,
}

/// The slices across an axis for which `index` is not 0.
#[operator(
    name = "_contrib_boolean_mask",
    aliases = ["_npi_boolean_mask"],
    inputs = ["data", "index: One element for each position along the axis."],
    reads_data,
)]
impl Operator for BooleanMask {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(mut dims) = shapes.dims(In(0)) else { return Ok(()) };
        let axis = axis_index(self.axis, dims.len())?;
        shapes.set(In(1), [std::mem::replace(&mut dims[axis], UNKNOWN)])?;
        shapes.set(Out(0), dims)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, positions) = (forward.input(0), set_positions(&flags(forward.input(1))?));
        let axis = axis_index(self.axis, data.shape().len())?;
        Ok(vec![take(data, Value::from_slice(&[positions.len()], &positions), axis)])
    }
}

fn nonzero_shapes(shapes: &mut Shapes) -> Result<()> {
    let rank = shapes.dims(In(0)).map_or(UNKNOWN, |dims| dims.len().max(1) as i64);
    shapes.set(Out(0), [UNKNOWN, rank])
}

/// A row of coordinates for each element that is not 0. A scalar counts as a vector.
#[operator(
    name = "_npx_nonzero",
    aliases = ["_npi_nonzero"],
    reads_data,
    shapes = nonzero_shapes,
    types = types::int64,
)]
fn nonzero(x: Value) -> Result<Value> {
    let (shape, positions) = (x.shape(), set_positions(&flags(x)?));
    let rank = shape.len().max(1);
    let mut coordinates = vec![0; positions.len() * rank];
    parallel::rows(&mut coordinates, rank, 8 * rank, |row, out| {
        let mut rest = positions[row];
        for (out, &length) in out.iter_mut().zip(&shape).skip(1).rev() {
            (*out, rest) = (rest % length as i64, rest / length as i64);
        }
        out[0] = rest;
    });
    Ok(Value::from_slice(&[positions.len(), rank], &coordinates))
}
