//! Questions about whole arrays, with one boolean for an answer.

use remx_sdk::ErrorKind;
use remx_sdk::prelude::*;

use crate::types;
use crate::values::set_output;

#[derive(Params)]
struct Constraint {
    /// The text of the error.
    #[param(default = "Constraint violated.")]
    msg: String,
}

/// True if all elements are. If one is false, reading the result raises a `ValueError`.
#[operator(name = "_npx_constraint_check", inputs = ["input: Booleans."], zero_gradient)]
impl Operator for Constraint {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        set_output(shapes, Vec::new())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(In(0), DType::BOOL)?;
        types::boolean(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        if call.input_slice::<i32>(0).contains(&0) {
            return Err(Error::new(&self.msg).with_kind(ErrorKind::VALUE));
        }
        call.output_slice(0)[0] = 1;
        Ok(())
    }
}

#[derive(Params)]
struct Overlap;

/// Whether two arrays have some memory in common.
#[operator(name = "_npi_share_memory", inputs = ["a", "b"], zero_gradient)]
impl Operator for Overlap {
    /// Copies would share nothing.
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.any_device();
        signature.reentrant();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        set_output(shapes, Vec::new())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types::boolean(types)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let [a, b] = [In(0), In(1)].map(|port| {
            let start = call.raw(port).data.addr();
            start..start + call.size(port) * call.dtype(port).size()
        });
        let answer = if a.start.max(b.start) < a.end.min(b.end) { "1" } else { "0" };
        remx_sdk::arrays::invoke("_set_value", &[("src", answer)], &[], &[&call.array(Out(0))?])
            .map(drop)
    }
}
