//! Assignment to a slice.

use remx_sdk::prelude::*;
use remx_tensor_spec::{Slice, Strided};

use super::copy::{copy, scatter};
use crate::in_place::{InPlace, start_from_input};

register!(|offers| {
    offers.kernel::<InPlace<Assign>>("_slice_assign");
    offers.kernel::<InPlace<AssignScalar>>("_slice_assign_scalar");
});

#[derive(Params)]
struct Assign(Slice);

/// `lhs`, with `rhs` in place of a slice.
#[operator(
    name = "_slice_assign",
    aliases = ["_crop_assign", "_npi_slice_assign"],
    inputs = ["lhs", "rhs: The new elements, in the shape of the slice."],
)]
impl Operator for Assign {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        shapes.set(In(1), self.0.dims_of_part(dims)?)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let out = start_from_input::<T>(call);
        scatter(call.input_slice(1), out, &self.0.part(call.shape(Out(0))));
        Ok(())
    }
}

#[derive(Params)]
struct AssignScalar(remx_tensor_spec::AssignScalar);

/// The input, with `scalar` in all of a slice.
#[operator(name = "_slice_assign_scalar", aliases = ["_crop_assign_scalar", "_npi_slice_assign_scalar"])]
impl Operator for AssignScalar {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()?;
        shapes.dims(In(0)).map_or(Ok(()), |dims| self.0.slice.dims_of_part(dims).map(drop))
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let (out, part) = (start_from_input::<T>(call), self.0.slice.part(call.shape(Out(0))));
        let everywhere = Strided { offset: 0, strides: vec![0; part.dims.len()], ..part.clone() };
        copy(&[T::encode(self.0.scalar, call.dtype(Out(0)))], &everywhere, out, &part);
        Ok(())
    }
}
