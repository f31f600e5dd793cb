//! Writing where a mask is set.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::Elements;
use remx_tensor_spec::in_place::{InPlace, start_from_input};
use remx_tensor_spec::{Kind, Literal, Lookup, Mode, select};

use super::mask::set_positions;
use crate::values::{broadcast, with_rank};

register!(|offers| offers.kernel::<InPlace<Assign>>("_masked_assign"));

#[derive(Params)]
struct Start {
    /// The axis of `data` that the mask's first axis lies along.
    #[param(default = 0, type_info = "int")]
    start_axis: usize,
}

impl Start {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let (Some(dims), Some(mask)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        let start = self.start_axis;
        let covered = dims.get(start..).and_then(|rest| rest.get(..mask.len()));
        let covered = covered.ok_or_else(|| {
            error!(
                "from start_axis {start} on, data has fewer axes than the {} of mask",
                mask.len()
            )
        })?;
        shapes.set(In(1), covered.iter().copied())
    }

    /// `value` is broadcast to the selection, in which one axis stands for those of the mask.
    fn assign(&self, forward: &Forward, value: Value) -> Result<Vec<Value>> {
        let (data, mask, axis) = (forward.input(0), forward.input(1), self.start_axis);
        let mut selection = data.shape();
        selection.splice(axis..axis + mask.shape().len(), [1]);
        let value = with_rank("value", value.cast(data.dtype()), selection.len())?;
        selection[axis] = value.shape()[axis];
        let inputs = [data, mask.cast(DType::BOOL), broadcast("value", value, &selection)?];
        Ok(vec![op("_masked_assign").attr("start_axis", axis).call(inputs)])
    }
}

#[derive(Params)]
struct AssignScalar {
    /// The new value.
    #[param(type_info = "float")]
    value: Literal,
    #[param(flatten)]
    start: Start,
}

/// `data`, with `value` where `mask` is not 0.
#[operator(name = "_npi_boolean_mask_assign_scalar", inputs = ["data", "mask"])]
impl Operator for AssignScalar {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.start.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.start.assign(forward, self.value.filled(&[], forward.input(0).dtype()))
    }
}

#[derive(Params)]
struct AssignArray(Start);

/// `data`, with the elements of `value` where `mask` is not 0.
#[operator(
    name = "_npi_boolean_mask_assign_tensor",
    inputs = ["data", "mask", "value: It is broadcast to the shape of what the mask selects."],
)]
impl Operator for AssignArray {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.0.assign(forward, forward.input(2))
    }
}

#[derive(Params)]
struct Assign {
    start_axis: usize,
}

/// `value` has the shape of the selection, or a length of 1 on the axis for the mask.
#[operator(name = "_masked_assign", inputs = ["data", "mask", "value"], internal)]
impl Operator for Assign {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), In(2), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let positions = set_positions(Elements::<i32>::of(call, 1));
        let (count, given) = (positions.len(), call.shape(In(2))[self.start_axis]);
        ensure!(given == count || given == 1, "mask selects {count} places, but value has {given}");
        let inner: usize = call.shape(In(2))[self.start_axis + 1..].iter().product();
        let (values, size) = (call.input_slice::<T>(2), call.size(In(1)) * inner);
        let step = if given == 1 { 0 } else { inner };
        parallel::rows(start_from_input(call), size, count * inner, |block, out| {
            let values = &values[block * given * inner..];
            for (index, &position) in positions.iter().enumerate() {
                let (to, from) = (&mut out[position as usize * inner..], &values[index * step..]);
                match inner {
                    1 => to[0] = from[0],
                    _ => to[..inner].copy_from_slice(&from[..inner]),
                }
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (head, axis, selection) = (g.output_grad(0), self.start_axis, g.input(2).shape());
        let (mask, mut lanes) = (g.input(1), selection.clone());
        lanes[axis] = mask.size();
        let upright = [&[mask.size()], &vec![1; lanes.len() - 1 - axis][..]].concat();
        let (flags, flat_head) = (mask.reshape(&upright), head.reshape(&lanes));
        let zero = Value::full(&[], head.dtype(), 0.0);
        let of_data = select(flags, zero, flat_head).reshape(&head.shape());
        if selection[axis] == 0 {
            return Ok(vec![of_data]);
        }
        // Clipping sends all to a value that is broadcast.
        let sources = op("_np_cumsum").call([mask]) - 1.0;
        let lookup = Lookup { kind: Kind::Slices, axis: Some(axis as i32), mode: Mode::Clip };
        let of_value = lookup.spread(select(flags, flat_head, zero), sources, &selection);
        Ok(vec![of_data, Value::ZERO, of_value])
    }
}
