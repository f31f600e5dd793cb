//! Reading at indices.

use remx_sdk::prelude::*;
use remx_tensor_spec::elements::Elements;
use remx_tensor_spec::{Kind, Lookup, Mode};

use super::lookup::{Places, out_of_range};
use crate::dims::{Lanes, product};
use crate::dtypes::like_first_input;
use crate::reduction::dims_without_axis;

define! {
    /// The slices of `a` across an axis at the given positions. The axes of `indices` replace it.
    "take" = Gathered<Take>, aliases(["_npi_take"]), inputs(["a", "indices"]);
    /// One element from each lane along an axis.
    "pick" = Gathered<Pick>, aliases(["choose_element_0index", "_npx_pick"]),
        inputs(["data", "index: One position for each lane."]);
    /// One element from each row: `a[i, indices[i]]`. Indices out of range are clipped.
    "batch_take" = Gathered<BatchTake>, inputs(["a", "indices"]);
    /// `data[indices[0], indices[1], ...]`, as in NumPy.
    "gather_nd" = Gathered<GatherNd>, aliases(["_npi_gather_nd", "_npx_gather_nd"]),
        inputs(["data", "indices: One row of positions for each leading axis."]);
    /// The selected elements, in the shape that the caller states.
    "_lookup" = Gathered<Lookup>, inputs(["data", "indices"]), internal();
}

pub trait Gather: Params + Send + Sync + 'static {
    /// The type that the indices must have, if any.
    const INDEX_TYPE: Option<DType> = None;

    /// Whether it is the operator that the others lower to.
    const IS_GENERAL: bool = false;

    fn lookup(&self) -> Lookup;

    fn shapes(&self, shapes: &mut Shapes) -> Result<()>;
}

/// Then a negative index is out of range, as in MXNet (indexing_op.cc), unless the mode is NumPy's.
fn raises_for_slices(lookup: Lookup) -> bool {
    matches!((lookup.kind, lookup.mode), (Kind::Slices, Mode::Raise))
}

#[derive(Params)]
pub struct Gathered<G: Gather>(G);

#[operator]
impl<G: Gather> Operator for Gathered<G> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        G::INDEX_TYPE.map_or(Ok(()), |dtype| types.set(In(1), dtype))?;
        like_first_input(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let lookup = self.0.lookup();
        if raises_for_slices(lookup)
            && !call.is_numpy()
            && let Some(index) = Elements::of(call, 1).lowest_negative()
        {
            return Err(out_of_range(index, Lanes::along(call.shape(In(0)), lookup.axis)?.length));
        }
        let places = Places::new(lookup, call.shape(In(0)), call, 1)?;
        places.read::<T>(call.input_slice(0), call.output_slice(0));
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let shape = forward.output_spec(0)?.shape();
        let (lookup, data, mut indices) = (self.0.lookup(), forward.input(0), forward.input(1));
        if G::IS_GENERAL {
            return Ok(Vec::new());
        }
        if raises_for_slices(lookup) && forward.is_numpy() {
            let length = Lanes::along(&data.shape(), lookup.axis)?.length as f64;
            indices = map([indices.cast(DType::I64)], |[index]| index + index.lt(0) * length);
        }
        Ok(vec![lookup.select(data, indices, shape)])
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![self.0.lookup().spread(g.output_grad(0), g.input(1), &g.input(0).shape())])
    }
}

impl Gather for Lookup {
    const IS_GENERAL: bool = true;

    fn lookup(&self) -> Lookup {
        *self
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }
}

#[derive(Params)]
struct Take {
    /// The axis that is indexed.
    #[param(default = 0)]
    axis: i32,
    /// An index out of range goes to the nearest end, wraps around, or is an error. A negative
    /// index is out of range, except that in NumPy mode `raise` counts it from the end.
    #[param(default = "clip")]
    mode: Mode,
}

impl Gather for Take {
    fn lookup(&self) -> Lookup {
        Lookup { kind: Kind::Slices, axis: Some(self.axis), mode: self.mode }
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(dims), Some(indices)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        let axis = axis_index(self.axis, dims.len())?;
        shapes.set(Out(0), [&dims[..axis], &indices, &dims[axis + 1..]].concat())
    }
}

#[derive(Params)]
struct Pick {
    /// The axis that is indexed.
    #[param(default = -1)]
    axis: Option<i32>,
    /// Keeps that axis, with length 1.
    #[param(default = false)]
    keepdims: bool,
    /// An index out of range goes to the nearest end, or wraps around.
    #[param(default = "clip", type_info = "{'clip', 'wrap'},optional, default='clip'")]
    mode: Mode,
}

impl Gather for Pick {
    fn lookup(&self) -> Lookup {
        Lookup::elements(self.axis, self.mode)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let axis = self.axis.ok_or_else(|| error!("axis cannot be None"))?;
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        let axis = axis_index(axis, dims.len())?;
        shapes.set(Out(0), dims_without_axis(&dims, axis, self.keepdims))?;
        match shapes.dims(In(1)).map(|index| index.len()) {
            Some(0) if dims.len() == 1 => Ok(()),
            rank => shapes.set(In(1), dims_without_axis(&dims, axis, rank == Some(dims.len()))),
        }
    }
}

#[derive(Params)]
struct BatchTake;

impl Gather for BatchTake {
    const INDEX_TYPE: Option<DType> = Some(DType::I32);

    fn lookup(&self) -> Lookup {
        Lookup::elements(Some(-1), Mode::Clip)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(1), Out(0)])?;
        let (Some(dims), Some(indices)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        ensure!(dims.len() >= 2, "a must have at least 2 dimensions");
        let [rows, count] = [product(&dims[..dims.len() - 1]), product(&indices)];
        let fits = rows == count || rows == UNKNOWN || count == UNKNOWN;
        ensure!(fits, "a has {rows} rows, but there are {count} indices");
        Ok(())
    }
}

#[derive(Params)]
struct GatherNd;

/// The dimensions of what coordinates of shape `indices` select, once their number is known.
pub fn selected_dims(dims: &[i64], indices: &[i64]) -> Result<Option<Vec<i64>>> {
    ensure!(indices.len() >= 2, "indices must have at least 2 dimensions");
    let Ok(count) = usize::try_from(indices[0]) else { return Ok(None) };
    ensure!(count <= dims.len(), "indices has {count} rows, but there are {} axes", dims.len());
    Ok(Some([&indices[1..], &dims[count..]].concat()))
}

impl Gather for GatherNd {
    fn lookup(&self) -> Lookup {
        Lookup::COORDINATES
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (Some(dims), Some(indices)) = (shapes.dims(In(0)), shapes.dims(In(1))) else {
            return Ok(());
        };
        selected_dims(&dims, &indices)?.map_or(Ok(()), |dims| shapes.set(Out(0), dims))
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    #[test]
    fn each_mode_treats_indices_out_of_range_in_its_way() {
        let take = |mode: &str, indices: [i64; 2]| {
            let case = Case::new("take").attr("mode", mode).input(&[3], &[10, 11, 12]);
            case.input(&[2], &indices).run().ok().map(|out| [out[0][0], out[0][1]])
        };
        assert_eq!(take("clip", [-1, 4]), Some([10.0, 12.0]));
        assert_eq!(take("wrap", [-1, 4]), Some([12.0, 11.0]));
        assert_eq!(take("raise", [0, 2]), Some([10.0, 12.0]));
        assert_eq!(take("raise", [0, 3]), None);
        assert_eq!(take("raise", [-1, 0]), None);
    }

    #[test]
    fn long_results_are_right_across_pieces() {
        let (data, indices): (Vec<i32>, Vec<i32>) =
            ((0..30).collect(), (0..700).map(|i| i * i % 5).collect());
        let case = Case::new("take").attr("axis", 1).input(&[3, 5, 2], &data);
        let out = &case.input(&[700], &indices).run().unwrap()[0];
        for (at, &value) in out.indexed_iter() {
            assert_eq!(value as usize, at[0] * 10 + indices[at[1]] as usize * 2 + at[2]);
        }
    }
}
