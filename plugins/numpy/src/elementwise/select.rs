//! `where`, with arrays or numbers to choose from.

use remx_sdk::prelude::*;
use remx_tensor_spec::{Literal, select};

use crate::types::{holding, promoted};

define! {
    /// `scalar` where `condition` is not 0, and `x` elsewhere. The arrays are broadcast.
    "_npi_where_lscalar" = OneNumber<true>, inputs(["condition", "x"]);
    /// `y` where `condition` is not 0, and `scalar` elsewhere. The arrays are broadcast.
    "_npi_where_rscalar" = OneNumber<false>, inputs(["condition", "y"]);
}

fn choice_types(types: &mut Types) -> Result<()> {
    match (types.get(In(1)), types.get(In(2))) {
        (Some(x), Some(y)) => types.set(Out(0), promoted(x, y)),
        _ => types.same([In(1), In(2), Out(0)]),
    }
}

/// `x` where `condition` is not 0, and `y` elsewhere. All three are broadcast.
#[operator(
    name = "_npi_where",
    shapes = Shapes::broadcast,
    types = choice_types,
)]
fn choose(condition: Value, x: Value, y: Value) -> Value {
    select(condition, x.cast(promoted(x.dtype(), y.dtype())), y)
}

#[derive(Params)]
struct OneNumber<const IF_TRUE: bool> {
    /// The other choice.
    #[param(default = 0)]
    scalar: Literal,
}

#[operator]
impl<const IF_TRUE: bool> Operator for OneNumber<IF_TRUE> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.broadcast()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.get(In(1)).map_or(Ok(()), |dtype| types.set(Out(0), holding(dtype, self.scalar)))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let dtype = forward.output_spec(0)?.dtype();
        let (array, number) = (forward.input(1).cast(dtype), self.scalar.filled(&[], dtype));
        let (x, y) = if IF_TRUE { (number, array) } else { (array, number) };
        Ok(vec![select(forward.input(0), x, y)])
    }
}

#[derive(Params)]
struct TwoNumbers {
    /// The result where the condition is not 0.
    #[param(default = 0)]
    x: Literal,
    /// The result elsewhere.
    #[param(default = 0)]
    y: Literal,
}

impl TwoNumbers {
    fn dtype(&self) -> DType {
        let is_long = |number| matches!(number, Literal::Integer(n) if n.unsigned_abs() > 1 << 24);
        match [self.x, self.y] {
            numbers if !numbers.into_iter().any(is_long) => DType::F32,
            [Literal::Integer(_), Literal::Integer(_)] => DType::I64,
            _ => DType::F64,
        }
    }
}

/// One of two numbers, in float32 unless that would round an integer.
#[operator(name = "_npi_where_scalar2", inputs = ["condition"])]
impl Operator for TwoNumbers {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.dtype())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let [x, y] = [self.x, self.y].map(|number| number.filled(&[], self.dtype()));
        Ok(vec![select(forward.input(0), x, y)])
    }
}
