use remx_sdk::prelude::*;

use crate::kernels::level;
use crate::matrix::transpose;

#[derive(Params)]
struct Transpose {
    rows: usize,
    columns: usize,
}

/// Transposes each of the matrices that the data is made of.
#[operator(name = "_cpu_transpose", internal)]
impl Operator for Transpose {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        transpose(level()?, call.input_slice(0), [self.rows, self.columns], call.output_slice(0));
        Ok(())
    }
}
