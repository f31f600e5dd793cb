//! Operators that repeat elements.

use remx_sdk::prelude::*;
use remx_tensor_spec::Strided;

use super::view::{View, Viewed};
use crate::dims::{distinct_axes, product};

define! {
    /// Stretches axes of length 1 to give `shape`.
    "broadcast_to" = Viewed<Stretched<To>>;
    /// Stretches the given axes, which have length 1.
    "broadcast_axis" = Viewed<Stretched<Axes>>, aliases(["broadcast_axes"]);
    /// Stretches axes of length 1 of `lhs` to their lengths in `rhs`.
    "broadcast_like" = Viewed<Stretched<Like>>, inputs(["lhs", "rhs: Only its shape is used."]);
    /// Repeats the whole array along each axis.
    "tile" = Viewed<Tile>, aliases(["_npi_tile"]);
}

pub trait Stretch: Params + Send + Sync + 'static {
    /// The output's dimensions, once their number is known.
    fn target(&self, dims: Vec<i64>, shapes: &Shapes) -> Result<Option<Vec<i64>>>;
}

#[derive(Params)]
pub struct Stretched<S: Stretch>(S);

impl<S: Stretch> View for Stretched<S> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let Some(target) = self.0.target(dims.clone(), shapes)? else { return Ok(()) };
        let allowed =
            |(&from, &to): (&i64, &i64)| [1, UNKNOWN, to].contains(&from) || to == UNKNOWN;
        let fits = dims.len() == target.len() && dims.iter().zip(&target).all(allowed);
        ensure!(fits, "shape {} cannot be broadcast to {}", Tuple(&dims), Tuple(&target));
        let settle = |(&from, to): (&i64, i64)| if from == 1 { to } else { to.max(from) };
        shapes.set(Out(0), dims.iter().zip(target).map(settle))
    }

    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided> {
        let stretched = (0..data.len()).filter(|&axis| data[axis] != out[axis]);
        Ok(stretched.fold(Strided::whole(data), |view, axis| view.stepped(axis, 0, out[axis], 0)))
    }
}

#[derive(Params)]
struct To {
    /// The shape of the result. 0 keeps the length of an axis.
    #[param(default = "()", min = -1)]
    shape: Vec<i64>,
}

impl Stretch for To {
    fn target(&self, dims: Vec<i64>, _: &Shapes) -> Result<Option<Vec<i64>>> {
        let mut target = self.shape.clone();
        target.iter_mut().zip(dims).filter(|(to, _)| **to == 0).for_each(|(to, from)| *to = from);
        Ok(Some(target))
    }
}

#[derive(Params)]
struct Axes {
    /// The axes to stretch.
    #[param(default = "()")]
    axis: Vec<i64>,
    /// The new length of each.
    #[param(default = "()", min = 0)]
    size: Vec<i64>,
}

impl Stretch for Axes {
    fn target(&self, mut dims: Vec<i64>, _: &Shapes) -> Result<Option<Vec<i64>>> {
        ensure!(self.axis.len() == self.size.len(), "size must have as many items as axis");
        for (axis, &size) in distinct_axes(&self.axis, dims.len())?.into_iter().zip(&self.size) {
            dims[axis] = size;
        }
        Ok(Some(dims))
    }
}

#[derive(Params)]
struct Like {
    /// The axes to stretch. Without these and `rhs_axes`, all are.
    lhs_axes: Option<Vec<i64>>,
    /// For each, the axis of `rhs` that gives its length.
    rhs_axes: Option<Vec<i64>>,
}

impl Stretch for Like {
    fn target(&self, mut dims: Vec<i64>, shapes: &Shapes) -> Result<Option<Vec<i64>>> {
        let Some(like) = shapes.dims(In(1)) else { return Ok(None) };
        let (Some(lhs_axes), Some(rhs_axes)) = (&self.lhs_axes, &self.rhs_axes) else {
            return Ok(Some(like));
        };
        let are_paired = !lhs_axes.is_empty() && lhs_axes.len() == rhs_axes.len();
        ensure!(are_paired, "lhs_axes and rhs_axes must have the same number of items, at least 1");
        for (axis, &other) in distinct_axes(lhs_axes, dims.len())?.into_iter().zip(rhs_axes) {
            dims[axis] = like[axis_index(other, like.len())?];
        }
        Ok(Some(dims))
    }
}

#[derive(Params)]
struct Tile {
    /// The number of copies along each of the last axes. It may add axes in front.
    #[param(min = 0)]
    reps: Vec<i64>,
}

/// Puts ones in front until there are `rank` items.
fn padded<N: Copy + From<u8>>(items: &[N], rank: usize) -> Vec<N> {
    [&vec![N::from(1); rank - items.len()], items].concat()
}

impl View for Tile {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        ensure!(shapes.is_numpy() || !self.reps.contains(&0), "reps cannot hold a 0");
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let rank = dims.len().max(self.reps.len());
        let pairs = padded(&dims, rank).into_iter().zip(padded(&self.reps, rank));
        shapes.set(Out(0), pairs.map(|(dim, copies)| product(&[dim, copies])))
    }

    fn view(&self, data: &[usize], out: &[usize]) -> Result<Strided> {
        let copies = padded(&self.reps, out.len()).into_iter().enumerate().rev();
        let whole = Strided::whole(&padded(data, out.len()));
        Ok(copies.fold(whole, |view, (axis, copies)| view.repeated(axis, copies as usize)))
    }
}
