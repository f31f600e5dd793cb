use remx_sdk::prelude::*;
use remx_sdk::role;

#[derive(Params)]
struct AddN;

/// The sum of any number of arrays of one shape.
#[operator(
    name = "add_n",
    aliases = ["ElementWiseSum", "_sparse_ElementWiseSum", "_sparse_add_n"],
    inputs = ["args[]: The arrays to add."],
    count = "num_args",
    role = role::SUM,
)]
impl Operator for AddN {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(signature.input_count() > 0, "it needs at least one input");
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()
    }

    fn expression(&self, inputs: &[Expr]) -> Vec<Expr> {
        inputs.iter().copied().reduce(|sum, next| sum + next).into_iter().collect()
    }

    /// A GPU kernel takes only so many arguments.
    fn lower(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (front, back) = forward.inputs().split_at(forward.inputs().len() / 2);
        let sum = |inputs: &[Value]| op("add_n").call(inputs.to_vec());
        Ok((front.len() >= 32).then(|| sum(&[sum(front), sum(back)])).into_iter().collect())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(vec![g.output_grad(0); g.inputs().len()])
    }
}
