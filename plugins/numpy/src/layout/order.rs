//! Changes to the order of axes, and of the elements along them.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::dims::distinct_axes;
use remx_tensor_spec::{Strided, rules};

use crate::values::{concat, flat, narrowed, permuted, reversed};

define! {
    /// Puts the axes in another order.
    "_np_transpose" = Permuted<Transpose>, inputs(["a"]);
    /// Moves axes to new places. The others keep their order.
    "_np_moveaxis" = Permuted<Move>, inputs(["a"]);
}

trait Permutation: Params + Send + Sync + 'static {
    /// For each axis of the output, the axis of the input.
    fn order(&self, rank: usize) -> Result<Vec<usize>>;
}

#[derive(Params)]
struct Permuted<P: Permutation>(P);

#[operator]
impl<P: Permutation> Operator for Permuted<P> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::permuted(shapes, &|rank| self.0.order(rank))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        Ok(vec![permuted(data, &self.0.order(data.shape().len())?)])
    }
}

#[derive(Params)]
struct Transpose {
    /// For each axis of the result, the axis of the input. With None the order is reversed.
    #[param(type_info = "Shape(tuple), optional, default=None")]
    axes: Option<Vec<i64>>,
}

impl Permutation for Transpose {
    fn order(&self, rank: usize) -> Result<Vec<usize>> {
        let Some(axes) = &self.axes else { return Ok((0..rank).rev().collect()) };
        ensure!(axes.len() == rank, "axes {} must have {rank} items", Tuple(axes));
        // MXNet raises a `ValueError` for an axis that repeats, but not for one out of range.
        axes.iter().try_for_each(|&axis| axis_index(axis, rank).map(drop))?;
        distinct_axes(axes, rank).map_err(|error| error.with_kind(ErrorKind::VALUE))
    }
}

#[derive(Params)]
struct Move {
    /// The axes to move.
    source: Vec<i64>,
    /// The place of each in the result.
    destination: Vec<i64>,
}

impl Permutation for Move {
    fn order(&self, rank: usize) -> Result<Vec<usize>> {
        let from = distinct_axes(&self.source, rank).map_err(|error| error.within("source"))?;
        let to = distinct_axes(&self.destination, rank).map_err(|e| e.within("destination"))?;
        ensure!(from.len() == to.len(), "destination must have as many items as source");
        let mut others = (0..rank).filter(|axis| !from.contains(axis));
        let moved = |place| to.iter().position(|&other| other == place).map(|index| from[index]);
        Ok((0..rank).filter_map(|place| moved(place).or_else(|| others.next())).collect())
    }
}

#[derive(Params)]
struct Flip {
    /// The axes to reverse, or None for all.
    #[param(type_info = "Shape(tuple), required")]
    axis: Option<Vec<i64>>,
}

/// Reverses the order along the given axes.
#[operator(name = "_npi_flip", shapes = Shapes::all_same)]
fn flip(Flip { axis }: &Flip, data: Value) -> Result<Value> {
    let rank = data.shape().len();
    let axes = axis.as_ref().map_or(Ok((0..rank).collect()), |axes| distinct_axes(axes, rank))?;
    Ok(reversed(data, &axes))
}

#[derive(Params)]
struct Turns {
    /// The number of quarter turns.
    #[param(default = 1)]
    k: i32,
    /// The two axes of the plane. A turn goes from the first towards the second.
    axes: Option<Vec<i64>>,
}

/// Rotates by multiples of 90 degrees.
#[operator(name = "_npi_rot90")]
fn rotate(turns: &Turns, data: Value) -> Result<Value> {
    let (shape, axes) = (data.shape(), turns.axes.as_deref().unwrap_or_default());
    let [first, second] = distinct_axes(axes, shape.len())?[..] else {
        bail!("axes must have 2 items, not {}", axes.len());
    };
    let mut swapped: Vec<usize> = (0..shape.len()).collect();
    swapped.swap(first, second);
    let whole = Strided::whole(&shape);
    let view = match turns.k.rem_euclid(4) {
        0 => whole,
        1 => whole.reversed(second).permuted(&swapped),
        2 => whole.reversed(first).reversed(second),
        _ => whole.reversed(first).permuted(&swapped),
    };
    Ok(view.of(data))
}

#[derive(Params)]
struct Roll {
    /// How many places the elements move: one number, or one for each axis.
    #[param(type_info = "Shape or None, optional, default=None")]
    shift: Vec<i64>,
    /// The axes to move along. Without it the array counts as flat.
    axis: Option<Vec<i64>>,
}

fn rolled(data: Value, axis: usize, shift: i64) -> Value {
    let length = data.shape()[axis];
    match shift.checked_rem_euclid(length as i64).unwrap_or(0) as usize {
        0 => data,
        shift => {
            let rest = length - shift;
            concat([narrowed(data, axis, rest, shift), narrowed(data, axis, 0, rest)], axis)
        }
    }
}

/// Moves the elements along axes. Those that leave at one end come back at the other.
#[operator(name = "_np_roll", shapes = Shapes::all_same)]
fn roll(Roll { shift, axis }: &Roll, data: Value) -> Result<Value> {
    let (mut result, axes) = axis.as_deref().map_or((flat(data), &[0][..]), |axes| (data, axes));
    let fits = shift.len() == 1 || shift.len() == axes.len();
    ensure!(fits, "shift {} must have one item, or one for each axis", Tuple(shift));
    for (&axis, &shift) in axes.iter().zip(shift.iter().cycle()) {
        result = rolled(result, axis_index(axis, result.shape().len())?, shift);
    }
    Ok(result.reshape(&data.shape()))
}
