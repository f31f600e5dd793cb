//! Inference rules that several operators share.

use remx_sdk::prelude::*;

/// All inputs and outputs have one floating-point type.
pub fn one_float_type(types: &mut Types) -> Result<()> {
    types.all_same()?;
    types.require_float(In(0))
}

/// The outputs have the data's type. The other inputs, labels or lengths, have it by default.
pub fn typed_by_data(types: &mut Types) -> Result<()> {
    types.same((0..types.output_count()).map(Out).chain([In(0)]))?;
    if let Some(dtype) = types.get(In(0)) {
        (1..types.input_count()).for_each(|index| types.default_to(In(index), dtype));
    }
    Ok(())
}

/// States that the first output has the data's shape, and returns that once its rank is known.
pub fn shaped_like_data(shapes: &mut Shapes, least_rank: usize) -> Result<Option<Vec<i64>>> {
    shapes.same([In(0), Out(0)])?;
    let dims = shapes.dims(In(0));
    let rank = dims.as_ref().map_or(least_rank, Vec::len);
    ensure!(rank >= least_rank, "data must have at least {least_rank} dimensions, not {rank}");
    Ok(dims)
}

/// [`UNKNOWN`] if any factor is.
pub fn product(dims: &[i64]) -> Result<i64> {
    if dims.contains(&UNKNOWN) {
        return Ok(UNKNOWN);
    }
    let product = dims.iter().try_fold(1, |product: i64, &dim| product.checked_mul(dim));
    product.ok_or_else(|| error!("the product of {} is too large a size", Tuple(dims)))
}
