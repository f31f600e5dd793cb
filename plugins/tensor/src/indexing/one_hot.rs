//! Indices as rows with one marked place.

use remx_sdk::prelude::*;

use crate::dtypes;

fn encode<T: Bits>(call: &Call, on: f64, off: f64) {
    let [on, off] = [on, off].map(|value| T::encode(value, call.dtype(Out(0))));
    let (indices, out) = (call.input_slice::<i64>(0), call.output_slice::<T>(0));
    let depth = out.len() / indices.len().max(1);
    parallel::rows(out, depth, depth, |i, row| {
        row.fill(off);
        if let Some(marked) = usize::try_from(indices[i]).ok().and_then(|index| row.get_mut(index))
        {
            *marked = on;
        }
    });
}

#[derive(Params)]
struct OneHot {
    /// The length of the new axis.
    depth: usize,
    /// The value at the index.
    #[param(default = 1)]
    on_value: f64,
    /// The value elsewhere.
    #[param(default = 0)]
    off_value: f64,
    /// The type of the result.
    #[param(default = "float32", type_info = dtypes::NUMERIC_OR_FLOAT32)]
    dtype: DType,
}

/// Adds a last axis on which each index is marked. One that is out of range marks nothing.
#[operator(name = "one_hot", aliases = ["_npx_one_hot"], inputs = ["indices"], dispatch = Out(0), zero_gradient)]
impl Operator for OneHot {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let Some(dims) = shapes.dims(In(0)) else { return Ok(()) };
        shapes.set(Out(0), dims.into_iter().chain([self.depth.try_into()?]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        encode::<T>(call, self.on_value, self.off_value);
        Ok(())
    }

    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (indices, out) = (forward.input(0), forward.output_spec(0)?);
        let indices = indices.reshape(&[&indices.shape()[..], &[1]].concat());
        let like = Value::full(out.shape(), out.dtype(), 0.0);
        Ok(vec![map([like, Value::positions(self.depth, 0, 1), indices], |[_, place, index]| {
            place.eq(index.trunc()).select(self.on_value, self.off_value)
        })])
    }
}

#[derive(Params)]
struct OneHotLike {
    /// One index for each row.
    #[param(name = "lhs", type_info = "NDArray")]
    _listed_indices: Option<String>,
    /// A matrix with the shape and type of the result.
    #[param(name = "rhs", type_info = "NDArray")]
    _listed_matrix: Option<String>,
}

/// Zeros like `rhs`, with 1 at `[i, lhs[i]]`.
#[operator(name = "_onehot_encode", inputs = [])]
impl Operator for OneHotLike {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(["lhs", "rhs"]);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let rows = shapes.rank(In(1), 2)?[0];
        shapes.set(In(0), [rows])?;
        shapes.same([In(1), Out(0)])
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(1), Out(0)])
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        encode::<T>(call, 1.0, 0.0);
        Ok(())
    }
}
