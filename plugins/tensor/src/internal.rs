//! The operators that the SDK's `Value` calls. The caller states their outputs.

use remx_sdk::expr::{Formula, RowExpression};
use remx_sdk::prelude::*;
use remx_sdk::role;

fn set_ports(signature: &mut Signature, formula: &Formula) -> Result<()> {
    signature.set_inputs((0..formula.input_count()).map(|index| format!("arg{index}")));
    signature.set_outputs((0..formula.results().len()).map(|index| format!("out{index}")));
    Ok(())
}

#[derive(Params)]
struct Expression {
    formula: Formula,
}

/// Applies a formula to each element.
#[operator(name = "_expression", internal)]
impl Operator for Expression {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        set_ports(signature, &self.formula)
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        self.formula.apply(inputs)
    }
}

#[derive(Params)]
struct Rows(RowExpression);

/// Applies a formula that has sums and maxima along axes.
#[operator(name = "_row_expression", internal)]
impl Operator for Rows {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        set_ports(signature, self.0.formula())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.0.expand(forward)
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(self.0.gradient(g))
    }
}

#[derive(Params)]
struct Reinterpret;

/// The same elements in another shape.
#[operator(name = "_reinterpret", role = role::REINTERPRET, internal, same_bytes)]
impl Operator for Reinterpret {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        if let (Some(from), Some(to)) = (shapes.known(In(0)), shapes.known(Out(0))) {
            let fits = from.iter().product::<usize>() == to.iter().product();
            ensure!(fits, "shape {} cannot become {}", Tuple(&from), Tuple(&to));
        }
        Ok(())
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        call.output_slice::<T>(0).copy_from_slice(call.input_slice(0));
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.output_grad(0).reshape(&g.input(0).shape())])
    }
}
