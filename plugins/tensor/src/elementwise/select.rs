//! `where`.

use remx_sdk::prelude::*;
use remx_tensor_spec::select;

use crate::dims::tie;

fn shapes(shapes: &mut Shapes) -> Result<()> {
    shapes.same([In(1), In(2), Out(0)])?;
    let Some(condition) = shapes.dims(In(0)) else { return Ok(()) };
    match (condition.len(), shapes.dims(In(1))) {
        (1, Some(dims)) if !dims.is_empty() => tie(shapes, [In(1), In(0)], [(0, 0)]),
        (1, None) => Ok(()),
        _ => shapes.all_same(),
    }
}

/// Takes from `x` where `condition` is not 0, and from `y` elsewhere. The condition has their
/// shape, or one element for each position along their first axis.
#[operator(
    aliases = ["_sparse_where"],
    shapes = shapes,
    types = |types| types.same([In(1), In(2), Out(0)]),
)]
fn r#where(condition: Value, x: Value, y: Value) -> Value {
    let mut aligned = condition.shape();
    aligned.resize(x.shape().len(), 1);
    select(condition.reshape(&aligned), x, y)
}
