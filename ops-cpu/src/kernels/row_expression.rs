//! The kernel of every row expression along one axis.

use remx_sdk::expr::Lines;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Port, Result, Spec, register};

use crate::expression::CompiledRows;

register!(|offers| offers.kernel::<RowExpression>("_row_expression"));

struct RowExpression(CompiledRows);

impl Kernel for RowExpression {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let specs: Vec<&Spec> = request.inputs().iter().chain(request.outputs()).collect();
        let level = super::level()?;
        Ok(Lines::new(request).and_then(|lines| CompiledRows::new(level, lines, &specs)).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let ports =
            (0..call.input_count()).map(Port::In).chain((0..call.output_count()).map(Port::Out));
        let tensors: Vec<_> = ports.map(|port| call.raw(port)).collect();
        // SAFETY: the host lends tensors of the prepared shapes and types, and no output overlaps another.
        unsafe { self.0.run(&tensors) };
        Ok(())
    }
}
