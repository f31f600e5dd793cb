//! Inserting and deleting slices across an axis.

use remx_sdk::prelude::*;
use remx_tensor_spec::{Literal, slice_range};

use crate::listing::OPTIONAL_INT;
use crate::values::{along, arange, broadcast, concat, flat, narrowed, permuted, take, with_rank};

define! {
    /// Inserts `values` before the position `int_ind`.
    "_npi_insert_scalar" = Insert<AT_INDEX>, inputs(["arr", "values"]);
    /// Inserts `values` before the positions of a slice.
    "_npi_insert_slice" = Insert<AT_SLICE>, inputs(["arr", "values"]);
    /// Inserts `values` before the positions in `obj`.
    "_npi_insert_tensor" = Insert<AT_ARRAY>, inputs(["arr", "values", "obj"]);
}

#[derive(Params)]
struct Places {
    /// The first position of the slice.
    #[param(type_info = OPTIONAL_INT)]
    start: Option<i64>,
    /// The position before which the slice stops.
    #[param(type_info = OPTIONAL_INT)]
    stop: Option<i64>,
    /// The distance between the positions of the slice.
    #[param(type_info = OPTIONAL_INT)]
    step: Option<i64>,
    /// A single position. A negative one counts from the end.
    #[param(type_info = OPTIONAL_INT)]
    int_ind: Option<i64>,
    /// The axis that the positions are on. Without one the array is flattened first.
    axis: Option<i32>,
}

impl Places {
    /// The start, count and step of the slice.
    fn slice(&self, length: usize) -> Result<(i64, usize, i64)> {
        let step = self.step.unwrap_or(1);
        ensure!(step != 0, "step cannot be 0");
        let (start, count) = slice_range([self.start, self.stop], step, length as i64);
        Ok((start.max(0), count, if count > 1 { step } else { 1 }))
    }
}

/// `index`, which may count back from `length`, as a position below `limit`.
fn position(name: &str, index: i64, length: usize, limit: usize) -> Result<usize> {
    let position = usize::try_from(if index < 0 { index + length as i64 } else { index }).ok();
    let position = position.filter(|&position| position < limit);
    position.ok_or_else(|| error!("{name} {index} is out of range for an axis of length {length}"))
}

fn numbers(count: usize, formula: impl FnOnce(Expr) -> Expr) -> Value {
    map([arange(count, DType::I64)], |[index]| formula(index))
}

const AT_INDEX: usize = 0;
const AT_SLICE: usize = 1;
const AT_ARRAY: usize = 2;

#[derive(Params)]
struct Insert<const AT: usize> {
    /// A number to insert, in place of `values`.
    val: Option<Literal>,
    #[param(flatten)]
    places: Places,
}

/// `values`, as the slices that go to `positions`, which is the shape of those.
fn new_slices(values: Value, data: Value, axis: usize, positions: &[usize]) -> Result<Value> {
    let mut shape = data.shape();
    let mut values = with_rank("values", values.cast(data.dtype()), shape.len())?;
    if positions.is_empty() {
        // As in NumPy, the first axis of values for a bare index counts the slices.
        let order: Vec<usize> = (1..=axis).chain([0]).chain(axis + 1..shape.len()).collect();
        values = permuted(values, &order);
    }
    shape[axis] = match positions {
        [] | [1] => values.shape()[axis],
        [count] => *count,
        _ => bail!("obj must be a number or a vector, but has shape {}", Tuple(positions)),
    };
    broadcast("values", values, &shape)
}

#[operator]
impl<const AT: usize> Operator for Insert<AT> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("values", self.val.is_none());
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, axis) = along(forward.input(0), self.places.axis)?;
        let length = data.shape()[axis];
        let values = self.val.map_or_else(|| forward.input(1), |x| x.filled(&[], data.dtype()));
        let positions = match AT {
            AT_INDEX => {
                let index = self.places.int_ind.ok_or_else(|| error!("int_ind is missing"))?;
                let at = position("int_ind", index, length, length + 1)?;
                let (before, after) =
                    (narrowed(data, axis, 0, at), narrowed(data, axis, at, length - at));
                return Ok(vec![concat(
                    [before, new_slices(values, data, axis, &[])?, after],
                    axis,
                )]);
            }
            AT_SLICE => {
                let (start, count, step) = self.places.slice(length)?;
                numbers(count, |index| index * step as f64 + start as f64)
            }
            _ => forward.input(forward.inputs().len() - 1),
        };
        let values = new_slices(values, data, axis, &positions.shape())?;
        let positions = flat(positions).broadcast_to(&[values.shape()[axis]]);
        let order = op("_insertion_order").attr("length", length).call([positions]);
        Ok(vec![take(concat([data, values], axis), order, axis)])
    }
}

#[derive(Params)]
struct InsertionOrder {
    length: usize,
}

/// The order of `length` old slices, and of new ones that are numbered after them and go before the
/// given positions.
#[operator(name = "_insertion_order", internal, zero_gradient)]
impl Operator for InsertionOrder {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.known(In(0)).map_or(Ok(()), |new| shapes.set(Out(0), [self.length + new[0]]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        crate::types::int64(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let length = self.length;
        let place = |(&index, number)| Ok((position("obj", index, length, length + 1)?, number));
        let new = call.input_slice::<i64>(0).iter().zip(length as i64..).map(place);
        let mut new =
            scratch::collect(new.map(|place| place.unwrap_or_else(|e: Error| e.unwind())));
        new.sort_unstable();
        let (mut new, mut old) = (new.into_iter().peekable(), 0);
        for out in call.output_slice::<i64>(0) {
            *out = match new.next_if(|&(position, _)| position == old) {
                Some((_, number)) => number,
                None => {
                    old += 1;
                    old as i64 - 1
                }
            };
        }
        Ok(())
    }
}

#[derive(Params)]
struct Delete(Places);

/// The positions that are not in `obj`, or where it is false if it is a mask.
fn remaining(obj: Value, length: usize) -> Result<Value> {
    let (mut stays, given) = (scratch::filled(true, length), obj.to_vec::<i64>()?);
    if obj.dtype() == DType::BOOL {
        let fits = obj.shape() == [length];
        ensure!(
            fits,
            "obj of shape {} is no mask for an axis of length {length}",
            Tuple(&obj.shape())
        );
        stays.iter_mut().zip(given).for_each(|(stays, flag)| *stays = flag == 0);
    } else {
        for index in given {
            stays[position("obj", index, length, length)?] = false;
        }
    }
    let mut positions = scratch::reserve::<i64>(length);
    positions.extend((0..).zip(stays).filter_map(|(i, stays)| stays.then_some(i)));
    Ok(Value::from_slice(&[positions.len()], &positions))
}

/// Removes the slices at the positions of a slice if `step` is given, else at `int_ind`, else at
/// the positions in `obj`.
#[operator(name = "_npi_delete", inputs = ["arr", "obj"])]
impl Operator for Delete {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let has_array = self.0.step.is_none() && self.0.int_ind.is_none();
        signature.keep_input_if("obj", has_array);
        if has_array {
            signature.reads_data();
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (data, axis) = along(forward.input(0), self.0.axis)?;
        let length = data.shape()[axis];
        let (start, count, step) = match (self.0.step, self.0.int_ind) {
            (Some(_), _) => self.0.slice(length)?,
            (None, Some(index)) => (position("int_ind", index, length, length)? as i64, 1, 1),
            (None, None) => {
                return Ok(vec![take(data, remaining(forward.input(1), length)?, axis)]);
            }
        };
        let lowest = if step < 0 { start + (count as i64 - 1) * step } else { start };
        if step.abs() == 1 {
            let (lowest, end) = (lowest as usize, lowest as usize + count);
            let parts = [narrowed(data, axis, 0, lowest), narrowed(data, axis, end, length - end)];
            return Ok(vec![concat(parts, axis)]);
        }
        let positions = numbers(length - count, |index| {
            let gaps = (index - lowest as f64) / (step.abs() - 1) as f64 + 1;
            index + index.lt(lowest as f64).select(0, gaps.min(count as f64))
        });
        Ok(vec![take(data, positions, axis)])
    }
}
