//! Functions that only integers and booleans have.

use remx_sdk::prelude::*;
use remx_tensor_spec::Scalar;

use crate::types;

define! {
    /// The bits that are set in both elements.
    "_npi_bitwise_and" = Arrays<AND>, inputs(["lhs", "rhs"]);
    /// The bits that are set in either element.
    "_npi_bitwise_or" = Arrays<OR>, inputs(["lhs", "rhs"]);
    /// The bits that are set in exactly one of the elements.
    "_npi_bitwise_xor" = Arrays<XOR>, inputs(["lhs", "rhs"]);
    /// The least common multiple of the elements.
    "_npi_lcm" = Arrays<LCM>, inputs(["lhs", "rhs"]);
    /// The bits that are set in both the element and `scalar`.
    "_npi_bitwise_and_scalar" = WithScalar<AND>;
    /// The bits that are set in the element or in `scalar`.
    "_npi_bitwise_or_scalar" = WithScalar<OR>;
    /// The bits that are set in exactly one of the element and `scalar`.
    "_npi_bitwise_xor_scalar" = WithScalar<XOR>;
    /// The least common multiple of the element and `scalar`.
    "_npi_lcm_scalar" = WithScalar<LCM>;
}

const AND: usize = 0;
const OR: usize = 1;
const XOR: usize = 2;
const LCM: usize = 3;

fn integer_types(types: &mut Types) -> Result<()> {
    for port in (0..types.input_count()).map(In) {
        if let Some(dtype) = types.get(port).filter(|dtype| dtype.is_float()) {
            bail!("{} must have an integer or boolean type, not {dtype}", types.name(port));
        }
    }
    types::of_inputs(types).map_or(Ok(()), |joint| types.set(Out(0), joint))
}

/// Flips each bit, or negates a boolean.
#[operator(name = "_npi_bitwise_not", types = integer_types)]
fn bitwise_not(x: Expr) -> Expr {
    if x.dtype() == DType::BOOL { x.eq(0) } else { (-x - 1).detach() }
}

fn apply(function: usize, operands: [Value; 2], forward: &Forward) -> Result<Vec<Value>> {
    let out = forward.output_spec(0)?;
    let operands = operands.map(|operand| operand.cast(out.dtype()));
    if out.dtype() == DType::BOOL {
        return Ok(vec![map(operands, |[a, b]| match function {
            OR => a.max(b).detach(),
            XOR => a.ne(b),
            _ => a.min(b).detach(),
        })]);
    }
    let operands = operands.map(|operand| operand.broadcast_to(out.shape()));
    Ok(vec![op("_integer_function").attr("function", function).call(operands)])
}

#[derive(Params)]
struct Arrays<const FUNCTION: usize>;

#[operator]
impl<const FUNCTION: usize> Operator for Arrays<FUNCTION> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.broadcast()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        integer_types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        apply(FUNCTION, [forward.input(0), forward.input(1)], forward)
    }
}

#[derive(Params)]
struct WithScalar<const FUNCTION: usize>(Scalar);

#[operator]
impl<const FUNCTION: usize> Operator for WithScalar<FUNCTION> {
    fn signature(&self, _: &mut Signature) -> Result<()> {
        let is_whole = types::with_number(DType::I64, self.0.scalar) == DType::I64;
        ensure!(is_whole, "scalar must be an integer, not {}", self.0.scalar);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        integer_types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let data = forward.input(0);
        apply(FUNCTION, [data, Value::full(&[], data.dtype(), self.0.scalar)], forward)
    }
}

fn lcm(a: i64, b: i64) -> i64 {
    let (a, b) = (a.unsigned_abs(), b.unsigned_abs());
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    a.checked_div(divisor).map_or(0, |factor| factor.wrapping_mul(b) as i64)
}

fn combine<T: Number>(call: &Call, function: impl Fn(i64, i64) -> i64 + Sync) {
    const PIECE: usize = 4096;
    let [a, b] = [0, 1].map(|index| call.input_slice::<T>(index));
    parallel::rows(call.output_slice(0), PIECE, PIECE, |piece, out: &mut [T]| {
        let pairs = a[piece * PIECE..].iter().zip(&b[piece * PIECE..]);
        for (out, (a, b)) in out.iter_mut().zip(pairs) {
            *out = T::of_i64(function(a.as_i64(), b.as_i64()));
        }
    });
}

#[derive(Params)]
struct IntegerFunction {
    function: usize,
}

impl IntegerFunction {
    fn run<T: Number>(&self, call: &Call) {
        match self.function {
            AND => combine::<T>(call, |a, b| a & b),
            OR => combine::<T>(call, |a, b| a | b),
            XOR => combine::<T>(call, |a, b| a ^ b),
            _ => combine::<T>(call, lcm),
        }
    }
}

/// One of the functions, on integer arrays of one shape and type.
#[operator(name = "_integer_function", inputs = ["lhs", "rhs"], internal, zero_gradient)]
impl Operator for IntegerFunction {
    fn compute(&self, call: &Call) -> Result<()> {
        if call.dtype(Out(0)) == DType::I64 {
            self.run::<i64>(call)
        } else {
            self.run::<i32>(call)
        }
        Ok(())
    }
}
