//! Powers whose exponents are an array.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;
use remx_tensor_spec::Scalar;
use remx_tensor_spec::elements::Elements;

use crate::types;

/// The exponents, which a result of this type can take.
fn checked(exponents: Value, result: DType) -> Value {
    let is_signed = matches!(exponents.dtype(), DType::I8 | DType::I32 | DType::I64);
    if is_signed && !result.is_float() {
        op("_whole_exponents").call([exponents])
    } else {
        exponents
    }
}

#[derive(Params)]
struct Power;

/// `a` to the power of `b`. `a` is from `lhs` and `b` from `rhs`, which are broadcast.
#[operator(name = "_npi_power", inputs = ["lhs", "rhs"])]
impl Operator for Power {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.broadcast()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::joint(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (bases, dtype) = (forward.input(0), forward.output_spec(0)?.dtype());
        let operands =
            [bases.cast(types::promoted(bases.dtype(), dtype)), checked(forward.input(1), dtype)];
        Ok(vec![map(operands, |[base, exponent]| base.pow(exponent)).cast(dtype)])
    }
}

#[derive(Params)]
struct PowerOfScalar(Scalar);

/// `a` to the power of `b`. `a` is `scalar`, and `b` is from `data`.
#[operator(name = "_npi_rpower_scalar")]
impl Operator for PowerOfScalar {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::at_least_from_input(types, &|dtype| match self.0.is_int || dtype.is_float() {
            true => types::with_number(dtype, self.0.scalar),
            false => DType::F64,
        })
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let dtype = forward.output_spec(0)?.dtype();
        let exponents = checked(forward.input(0), dtype).cast(dtype);
        Ok(vec![map([exponents], |[exponent]| Expr::from(self.0.scalar).pow(exponent))])
    }
}

#[derive(Params)]
struct WholeExponents;

/// The input. As in NumPy, a negative one is an error, since its power is no integer.
#[operator(name = "_whole_exponents", internal)]
impl Operator for WholeExponents {
    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        if let Some(lowest) = Elements::of(call, 0).lowest_negative() {
            let error = error!("integers cannot be raised to the power {lowest}; use floats");
            return Err(error.with_kind(ErrorKind::VALUE));
        }
        call.output_slice::<T>(0).copy_from_slice(call.input_slice(0));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.output_grad(0)])
    }
}
