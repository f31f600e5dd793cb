//! Reading where a mask is set.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::Elements;

use crate::types;
use crate::values::take;

/// The positions of the flags that are not 0.
pub fn set_positions<T: Copy + Default + PartialEq>(flags: Elements<T>) -> Vec<i64> {
    let mut count = 0;
    flags.for_each(|flag| count += usize::from(flag != T::default()));
    let (mut positions, mut position, mut found) = (scratch::filled(0, count + 1), 0, 0);
    // Without a branch, which a mask would defeat.
    flags.for_each(|flag| {
        positions[found] = position;
        (position, found) = (position + 1, found + usize::from(flag != T::default()));
    });
    positions.pop();
    positions
}

fn positions_in(mask: Value) -> Result<Vec<i64>> {
    let mut flags = scratch::filled(0, mask.size());
    mask.cast(DType::BOOL).array()?.read_bytes(&mut flags)?;
    Ok(set_positions(Elements::Native(&flags)))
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
        let (data, positions) = (forward.input(0), positions_in(forward.input(1))?);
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
    let (shape, positions) = (x.shape(), positions_in(x)?);
    let rank = shape.len().max(1);
    let mut coordinates = scratch::filled(0, positions.len() * rank);
    parallel::rows(&mut coordinates, rank, 8 * rank, |row, out| {
        let mut rest = positions[row];
        for (out, &length) in out.iter_mut().zip(&shape).skip(1).rev() {
            (*out, rest) = (rest % length as i64, rest / length as i64);
        }
        out[0] = rest;
    });
    Ok(Value::from_slice(&[positions.len(), rank], &coordinates))
}
