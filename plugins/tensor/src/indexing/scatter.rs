//! Writing at indices.

use remx_sdk::Port;
use remx_sdk::prelude::*;
use remx_tensor_spec::{Lookup, Mode};

use super::gather::selected_dims;
use super::lookup::Places;
use crate::dtypes::like_first_input;
use crate::in_place::{InPlace, start_from_input};
use crate::layout::fill;

register!(|offers| offers.kernel::<InPlace<SetNd>>("_scatter_set_nd"));

#[derive(Params)]
struct Target {
    /// The shape of the result.
    #[param(min = 0)]
    shape: Vec<i64>,
}

impl Target {
    fn shapes(&self, shapes: &mut Shapes, values: Port, indices: Port) -> Result<()> {
        shapes.set(Out(0), self.shape.iter().copied())?;
        let Some(indices) = shapes.dims(indices) else { return Ok(()) };
        selected_dims(&self.shape, &indices)?.map_or(Ok(()), |dims| shapes.set(values, dims))
    }
}

#[derive(Params)]
struct ScatterNd(Target);

/// Zeros, with `data` at `[indices[0], indices[1], ...]`. Of several values for one place, the
/// last stays.
#[operator(name = "scatter_nd", inputs = ["data", "indices: One row of positions for each leading axis."])]
impl Operator for ScatterNd {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes, In(0), In(1))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        like_first_input(types)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        let places = Places::new(Lookup::COORDINATES, call.shape(Out(0)), call, 1)?;
        let out = call.output_slice::<T>(0);
        fill(out, T::default());
        places.write(call.input_slice(0), out);
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![op("gather_nd").call([g.output_grad(0), g.input(1)])])
    }
}

/// Input 0, with input 1 at the indices in input 2.
fn assign<T: Bits>(lookup: Lookup, call: &Call) -> Result<()> {
    let places = Places::new(lookup, call.shape(Out(0)), call, 2)?;
    places.write::<T>(call.input_slice(1), start_from_input(call));
    Ok(())
}

#[derive(Params)]
struct SetNd(Target);

/// `lhs`, with `rhs` at `[indices[0], indices[1], ...]`.
#[operator(name = "_scatter_set_nd", aliases = ["_npi_scatter_set_nd"], inputs = ["lhs", "rhs", "indices"])]
impl Operator for SetNd {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes, In(1), In(2))?;
        shapes.same([In(0), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), In(1), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        assign::<T>(Lookup::COORDINATES, call)
    }
}

#[derive(Params)]
struct SetInRows {
    /// A matrix.
    #[param(name = "lhs", type_info = "NDArray")]
    _listed_matrix: Option<String>,
    /// One value for each row.
    #[param(name = "mhs", type_info = "NDArray")]
    _listed_values: Option<String>,
    /// One column for each row.
    #[param(name = "rhs", type_info = "NDArray")]
    _listed_columns: Option<String>,
}

/// `lhs`, with `mhs[i]` at `[i, rhs[i]]`.
#[operator(name = "fill_element_0index", inputs = [])]
impl Operator for SetInRows {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(["lhs", "mhs", "rhs"]);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let rows = shapes.rank(In(0), 2)?[0];
        [In(1), In(2)].into_iter().try_for_each(|port| shapes.set(port, [rows]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), In(1), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        assign::<T>(Lookup::elements(Some(1), Mode::Raise), call)
    }
}
