//! The forms in which a function of two elements is an operator.

use std::marker::PhantomData;

use remx_sdk::prelude::*;
use remx_tensor_spec::{Literal, Scalar, promotion};

pub trait Function: Send + Sync + 'static {
    const IS_PREDICATE: bool;
    /// Whether the operands may have different types, because `mx.np` calls it too.
    const PROMOTES: bool;

    /// `dtype` is the type of the first input array.
    fn apply(a: Expr, b: Expr, dtype: DType) -> Expr;
}

/// On two arrays of one shape.
#[derive(Params)]
pub struct Elementwise<F>(#[param(skip)] PhantomData<F>);

#[operator]
impl<F: Function> Operator for Elementwise<F> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        vec![F::apply(inputs[0], inputs[1], inputs[0].dtype())]
    }
}

/// On two arrays that broadcast.
#[derive(Params)]
pub struct Broadcast<F>(#[param(skip)] PhantomData<F>);

#[operator]
impl<F: Function> Operator for Broadcast<F> {
    fn types(&self, types: &mut Types) -> Result<()> {
        if F::PROMOTES { promotion::joint(types) } else { types.all_same() }
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        vec![F::apply(inputs[0], inputs[1], inputs[0].dtype())]
    }
}

/// On an array and a number, which is the second operand unless `FIRST`.
#[derive(Params)]
pub struct WithScalar<F, const FIRST: bool> {
    #[param(flatten)]
    operand: Scalar,
    #[param(skip)]
    function: PhantomData<F>,
}

impl<F: Function, const FIRST: bool> WithScalar<F, FIRST> {
    fn scalar_for(&self, dtype: DType) -> Literal {
        match self.operand {
            _ if F::IS_PREDICATE => self.operand.compared_with(dtype),
            // As in MXNet (elemwise_binary_scalar_op.h), integers times 1.5 are integers times 1.
            Scalar { scalar, is_int: true } if !dtype.is_float() => scalar.stored_as(DType::I64),
            Scalar { scalar, .. } => scalar,
        }
    }
}

#[operator]
impl<F: Function, const FIRST: bool> Operator for WithScalar<F, FIRST> {
    fn types(&self, types: &mut Types) -> Result<()> {
        match types.get(In(0)) {
            Some(dtype) if !dtype.is_float() && !self.operand.is_int => {
                types.set(Out(0), DType::F64)
            }
            Some(DType::BOOL) => types.set(Out(0), DType::I64),
            Some(dtype) if F::PROMOTES => {
                promotion::set_result(types, promotion::with_number(dtype, self.scalar_for(dtype)))
            }
            _ => types.all_same(),
        }
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        let (data, scalar) = (inputs[0], self.scalar_for(inputs[0].dtype()).into());
        let (a, b) = if FIRST { (scalar, data) } else { (data, scalar) };
        vec![F::apply(a, b, data.dtype())]
    }
}

#[cfg(test)]
mod tests {
    use remx_sdk::DType;
    use remx_sdk::testing::Case;

    #[test]
    fn integers_are_compared_with_the_whole_scalar() {
        let out = Case::new("_lesser_scalar").attr("scalar", 1.5).input(&[2], &[1, 2]).run();
        assert_eq!(out.unwrap()[0].as_slice().unwrap(), [1.0, 0.0]);
    }

    #[test]
    fn a_half_float_equals_the_number_that_it_was_made_from() {
        let case = Case::new("_equal_scalar").attr("scalar", 0.1);
        let out = case.input_as(DType::F16, &[2], &[0.1, 0.2]).run();
        assert_eq!(out.unwrap()[0].as_slice().unwrap(), [1.0, 0.0]);
    }
}
