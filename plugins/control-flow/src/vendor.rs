//! The nodes that MXNet's own passes put into graphs. A saved symbol may have them.

use remx_sdk::prelude::*;

#[derive(Params)]
struct CrossDeviceCopy {}

/// Copies its input. The graph's device decides where to.
#[operator(name = "_CrossDeviceCopy", inputs = [], same_bytes)]
impl Operator for CrossDeviceCopy {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.add_input("data");
        Ok(())
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.to_vec()
    }
}

#[derive(Params)]
struct NoGradient {}

/// Zeros, in the shape that the readers of its output need.
#[operator(name = "_NoGradient", inputs = [])]
impl Operator for NoGradient {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn expression(&self, _: &[Expr]) -> Vec<Expr> {
        vec![0.0.into()]
    }
}

register!(|offers| offers.unavailable_operator(
    Definition::new("_CustomFunction").doc("Stands for an `autograd.Function`.").inputs([]),
    error!("it stands for the callbacks of an autograd.Function, so only calling one can make it"),
));
