//! Conversion between coordinates and flat indices.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::PIECE;

use crate::dtypes::fill_indices;

define! {
    /// Turns each column of coordinates into a flat index.
    "_ravel_multi_index" = Convert<true>, aliases(["ravel_multi_index"]);
    /// Turns each flat index into a column of coordinates.
    "_unravel_index" = Convert<false>, aliases(["unravel_index"]);
}

#[derive(Params)]
struct Convert<const TO_FLAT: bool> {
    /// The shape of the array that is indexed. The first dimension may be -1, for any length.
    #[param(default = "()", type_info = "Shape(tuple), optional, default=None")]
    shape: Vec<i64>,
}

impl<const TO_FLAT: bool> Convert<TO_FLAT> {
    fn is_within(&self, axis: usize, position: i64) -> bool {
        position >= 0 && (position < self.shape[axis] || self.shape[axis] == UNKNOWN)
    }

    fn ravel(&self, coordinates: &[i64]) -> Result<Vec<i64>> {
        let mut flat = scratch::filled(0i64, coordinates.len() / self.shape.len());
        for (axis, positions) in coordinates.chunks(flat.len().max(1)).enumerate() {
            for (flat, &position) in flat.iter_mut().zip(positions) {
                let next =
                    flat.checked_mul(self.shape[axis]).and_then(|flat| flat.checked_add(position));
                *flat = next.filter(|_| self.is_within(axis, position)).ok_or_else(|| {
                    error!(
                        "data holds {position}, which is outside axis {axis} of {}",
                        Tuple(&self.shape)
                    )
                })?;
            }
        }
        Ok(flat)
    }

    fn unravel(&self, flat: &[i64]) -> Result<Vec<i64>> {
        let mut coordinates = scratch::filled(0, flat.len() * self.shape.len());
        for (column, &index) in flat.iter().enumerate() {
            let mut rest = index;
            for (axis, &length) in self.shape.iter().enumerate().skip(1).rev() {
                (coordinates[axis * flat.len() + column], rest) = (rest % length, rest / length);
            }
            let fits = index >= 0 && self.is_within(0, rest);
            ensure!(fits, "data holds {index}, which is outside shape {}", Tuple(&self.shape));
            coordinates[column] = rest;
        }
        Ok(coordinates)
    }
}

#[operator(zero_gradient)]
impl<const TO_FLAT: bool> Operator for Convert<TO_FLAT> {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        let is_valid =
            |(axis, &length): (usize, &i64)| length > 0 || (axis, length) == (0, UNKNOWN);
        let fits = !self.shape.is_empty() && self.shape.iter().enumerate().all(is_valid);
        ensure!(fits, "shape {} must have dimensions, all positive", Tuple(&self.shape));
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let [flat, coordinates] = if TO_FLAT { [Out(0), In(0)] } else { [In(0), Out(0)] };
        if let Some([_, columns @ ..]) =
            shapes.dims(coordinates).as_deref().filter(|dims| dims.len() > 1)
        {
            shapes.set(flat, columns.iter().copied())?;
        } else if TO_FLAT {
            ensure!(shapes.dims(In(0)).is_none(), "data must have one row for each axis of shape");
        }
        let Some(columns) = shapes.dims(flat) else { return Ok(()) };
        shapes.set(coordinates, [self.shape.len() as i64].into_iter().chain(columns))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let data = call.input_slice(0);
        let indices = if TO_FLAT { self.ravel(data) } else { self.unravel(data) }?;
        let copy = |start, out: &mut [i64]| out.copy_from_slice(&indices[start..][..out.len()]);
        fill_indices(call, 0, (PIECE, PIECE), &copy)
    }
}
