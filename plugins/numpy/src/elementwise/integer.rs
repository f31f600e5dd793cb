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

fn refuse_floats(types: &Types) -> Result<()> {
    for port in (0..types.input_count()).map(In) {
        if let Some(dtype) = types.get(port).filter(|dtype| dtype.is_float()) {
            bail!("{} must have an integer or boolean type, not {dtype}", types.name(port));
        }
    }
    Ok(())
}

fn integer_types(types: &mut Types) -> Result<()> {
    refuse_floats(types)?;
    types::of_inputs(types).map_or(Ok(()), |joint| set_integer_result(types, joint))
}

fn set_integer_result(types: &mut Types, dtype: DType) -> Result<()> {
    let is_float = types.get(Out(0)).is_some_and(DType::is_float);
    if is_float { types.set(Out(0), dtype) } else { types::set_result(types, dtype) }
}

/// Flips each bit, or negates a boolean.
#[operator(name = "_npi_bitwise_not", types = integer_types)]
fn bitwise_not(x: Expr) -> Expr {
    if x.dtype() == DType::BOOL { x.eq(0) } else { (-x - 1).detach() }
}

fn apply(function: usize, operands: [Value; 2], forward: &Forward) -> Result<Vec<Value>> {
    let out = forward.output_spec(0)?;
    let [mut a, mut b] = operands.map(|operand| operand.cast(out.dtype()));
    if a.size() == 1 {
        (a, b) = (b, a);
    }
    let operands =
        [a.broadcast_to(out.shape()), if b.size() == 1 { b } else { b.broadcast_to(out.shape()) }];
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
        let is_whole = self.0.scalar.whole().is_some();
        ensure!(is_whole, "scalar must be an integer, not {}", self.0.scalar.as_f64());
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        refuse_floats(types)?;
        let Some(dtype) = types.get(In(0)) else { return Ok(()) };
        set_integer_result(types, types::holding(dtype, self.0.scalar))
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        apply(FUNCTION, [forward.input(0), self.0.scalar.filled(&[], DType::I64)], forward)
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

/// `b` is as long as `a`, or is one element of the array's type, which repeats.
fn combine<T: Copy + Send + Sync>(
    [a, b]: [&[T]; 2],
    out: &mut [T],
    function: impl Fn(T, T) -> T + Sync,
) {
    const PIECE: usize = 4096;
    let repeated = (b.len() < a.len()).then(|| b.repeat(PIECE / b.len()));
    parallel::rows(out, PIECE, PIECE, |piece, out| {
        let b = repeated.as_deref().unwrap_or_else(|| &b[piece * PIECE..]);
        for ((out, &a), &b) in out.iter_mut().zip(&a[piece * PIECE..]).zip(b) {
            *out = function(a, b);
        }
    });
}

#[derive(Params)]
struct IntegerFunction {
    function: usize,
}

/// One of the functions, on integer arrays of one type. `rhs` may be a single element.
#[operator(name = "_integer_function", inputs = ["lhs", "rhs"], internal, zero_gradient)]
impl Operator for IntegerFunction {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])
    }

    fn compute(&self, call: &Call) -> Result<()> {
        if self.function == LCM {
            combine([0, 1].map(|index| call.input_slice(index)), call.output_slice(0), lcm);
            return Ok(());
        }
        // Bytes serve for every type, and need no conversion.
        let [a, b, out] = [In(0), In(1), Out(0)].map(|port| {
            let length = call.size(port) * call.dtype(port).size();
            std::ptr::slice_from_raw_parts_mut(call.raw(port).data, length)
        });
        if out.is_empty() {
            return Ok(());
        }
        // SAFETY: each tensor has that many bytes, and the output overlaps no input.
        let (inputs, out) = unsafe { ([&*a, &*b], &mut *out) };
        match self.function {
            AND => combine(inputs, out, |a, b| a & b),
            OR => combine(inputs, out, |a, b| a | b),
            _ => combine(inputs, out, |a, b| a ^ b),
        }
        Ok(())
    }
}
