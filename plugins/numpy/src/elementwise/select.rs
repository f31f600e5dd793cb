//! `where`, with arrays or numbers to choose from.

use remx_sdk::prelude::*;
use remx_tensor_spec::select;

use crate::types::with_number;

define! {
    /// `scalar` where `condition` is not 0, and `x` elsewhere. The arrays are broadcast.
    "_npi_where_lscalar" = OneNumber<true>, inputs(["condition", "x"]);
    /// `y` where `condition` is not 0, and `scalar` elsewhere. The arrays are broadcast.
    "_npi_where_rscalar" = OneNumber<false>, inputs(["condition", "y"]);
}

/// `x` where `condition` is not 0, and `y` elsewhere. All three are broadcast.
#[operator(
    name = "_npi_where",
    shapes = Shapes::broadcast,
    types = |types| types.same([In(1), In(2), Out(0)]),
)]
fn choose(condition: Value, x: Value, y: Value) -> Value {
    select(condition, x, y)
}

#[derive(Params)]
struct OneNumber<const IF_TRUE: bool> {
    /// The other choice.
    #[param(default = 0)]
    scalar: f64,
}

#[operator]
impl<const IF_TRUE: bool> Operator for OneNumber<IF_TRUE> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.broadcast()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.get(In(1)).map_or(Ok(()), |dtype| types.set(Out(0), with_number(dtype, self.scalar)))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let dtype = forward.output_spec(0)?.dtype();
        let (array, number) = (forward.input(1).cast(dtype), Value::full(&[], dtype, self.scalar));
        let (x, y) = if IF_TRUE { (number, array) } else { (array, number) };
        Ok(vec![select(forward.input(0), x, y)])
    }
}

#[derive(Params)]
struct TwoNumbers {
    /// The result where the condition is not 0.
    #[param(default = 0)]
    x: f64,
    /// The result elsewhere.
    #[param(default = 0)]
    y: f64,
}

/// One of two numbers, in float32.
#[operator(name = "_npi_where_scalar2", types = |types| types.set(Out(0), DType::F32))]
fn choose_number(numbers: &TwoNumbers, condition: Expr) -> Expr {
    condition.select(numbers.x, numbers.y)
}
