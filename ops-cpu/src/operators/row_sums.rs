use remx_sdk::expr::{Formula, Layout};
use remx_sdk::prelude::*;

use crate::expression::row_sums;
use crate::kernels::level;

#[derive(Params)]
struct RowSums {
    formula: Formula,
    /// Of the formula's result.
    shape: Vec<usize>,
    divisor: usize,
}

/// The sums of a formula over its last axes, divided by a number.
#[operator(name = "_cpu_row_sums", internal)]
impl Operator for RowSums {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs((0..self.formula.input_count()).map(|index| format!("arg{index}")));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let inputs: Vec<_> = (0..call.input_count()).map(|input| call.raw(In(input))).collect();
        let shapes: Vec<_> = inputs.iter().map(|input| input.shape).collect();
        let (layout, out) = (Layout::new(&shapes, &self.shape)?, call.output_slice::<f32>(0));
        // SAFETY: the layout was made from the inputs' shapes.
        let sums = unsafe { row_sums(level()?, &self.formula, layout, &inputs, out.len()) };
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = (sum / self.divisor as f64) as f32);
        Ok(())
    }
}
