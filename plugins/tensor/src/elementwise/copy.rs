//! Copies and casts.

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;
use remx_sdk::role;
use remx_tensor_spec::Storage;

use crate::dtypes;

#[derive(Params)]
struct CopyTo {
    /// The array to copy.
    #[param(name = "data", type_info = "NDArray")]
    _listed_input: Option<String>,
}

/// Copies into an array of the same shape, which may have another type or device.
#[operator(name = "_copyto", aliases = ["_npi_copyto"], inputs = [], role = role::COPY)]
impl Operator for CopyTo {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(["data"]);
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if let Some(dtype) = types.get(In(0)) {
            types.default_to(Out(0), dtype);
        }
        Ok(())
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}

/// A copy.
#[operator(name = "_copy", aliases = ["identity"])]
fn copy(data: Expr) -> Expr {
    data
}

/// A copy of `lhs`. `rhs` has the same shape, and is not read.
#[operator(name = "_identity_with_attr_like_rhs", inputs = ["lhs", "rhs"], shapes = Shapes::all_same)]
fn copy_like(lhs: Expr, _rhs: Expr) -> Expr {
    lhs
}

/// The input, through which no gradient flows back.
#[operator(name = "BlockGrad", aliases = ["stop_gradient", "_sparse_stop_gradient"], same_bytes)]
fn block_gradient(data: Expr) -> Expr {
    data.detach()
}

/// The input, as a loss: its gradient is 1, whatever arrives from later operators.
#[operator(
    aliases = ["_sparse_make_loss"],
    outputs = ["loss"],
    same_bytes,
    gradient = |g| Ok(vec![Value::full(&g.input(0).shape(), g.input(0).dtype(), 1.0)]),
)]
fn make_loss(data: Expr) -> Expr {
    data
}

#[derive(Params)]
struct Cast {
    /// The type of the result.
    dtype: DType,
}

/// Converts to another type. Integers drop fractions, and wrap around.
#[operator(name = "Cast", aliases = ["cast", "_npi_cast", "_npx_cast"])]
impl Operator for Cast {
    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype)
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}

#[derive(Params)]
struct CastStorage {
    /// How the result is stored.
    stype: Storage,
}

/// Converts to another kind of storage. Zeros are left out of a sparse result.
#[operator(name = "cast_storage", aliases = ["_sparse_cast_storage"], role = remx_sdk::role::CAST_STORAGE)]
impl Operator for CastStorage {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if self.stype != Storage::Default {
            signature.makes_sparse();
        }
        Ok(())
    }

    fn storage(&self, _: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        outputs[0] = self.stype.into();
        Ok(false)
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}

/// The types between which automatic mixed precision converts.
fn is_mixable(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F16 | DType::BF16)
}

#[derive(Params)]
struct MixedCast {
    /// The type of the result.
    #[param(type_info = dtypes::NUMERIC)]
    dtype: DType,
}

/// Converts float32, float16 and bfloat16 to `dtype`, and leaves other types as they are.
#[operator(name = "amp_cast")]
impl Operator for MixedCast {
    fn types(&self, types: &mut Types) -> Result<()> {
        let Some(from) = types.get(In(0)) else { return Ok(()) };
        types.set(Out(0), if is_mixable(from) { self.dtype } else { from })
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}

#[derive(Params)]
struct MixedMulticast {
    /// The number of arrays.
    #[param(min = 1, max = 1_048_576)]
    num_outputs: usize,
    /// Chooses the narrowest of their types, not the widest.
    #[param(default = false)]
    cast_narrow: bool,
}

/// Converts those inputs that are float32, float16 or bfloat16 to the widest type among them.
#[operator(name = "amp_multicast", inputs = ["data[]: The arrays to convert."])]
impl Operator for MixedMulticast {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs((0..self.num_outputs).map(|i| format!("data_{i}")));
        if self.num_outputs > 1 {
            signature.set_outputs((0..self.num_outputs).map(|i| format!("output{i}")));
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        (0..self.num_outputs).try_for_each(|i| shapes.same([In(i), Out(i)]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let inputs: Option<Vec<DType>> = (0..self.num_outputs).map(|i| types.get(In(i))).collect();
        let Some(inputs) = inputs else { return Ok(()) };
        let mixable = inputs.iter().copied().filter(|&dtype| is_mixable(dtype));
        let joint = mixable.min_by_key(|&dtype| (dtype == DType::F32) == self.cast_narrow);
        inputs.into_iter().enumerate().try_for_each(|(i, dtype)| {
            types.set(Out(i), joint.filter(|_| is_mixable(dtype)).unwrap_or(dtype))
        })
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let cast = |i| Ok(forward.input(i).cast(forward.output_spec(i)?.dtype()));
        (0..self.num_outputs).map(cast).collect()
    }
}
