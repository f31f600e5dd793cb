//! An operator with memory. Each node of a hybridized block or bound symbol has its own.

use std::sync::{Arc, Mutex};

use remx_sdk::prelude::*;

plugin!();

#[derive(Params)]
struct PeakScale {
    #[param(skip)]
    peak: Mutex<f32>,
}

/// Divides by the largest magnitude seen so far, which the gradient treats as a constant.
#[operator(name = "peak_scale")]
impl Operator for PeakScale {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.stateful();
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let data = call.input::<f32>(0);
        let mut peak = self.peak.lock()?;
        *peak = data.fold(peak.max(f32::MIN_POSITIVE), |peak, x| peak.max(x.abs()));
        call.output(0).assign(&(&data / *peak));
        // Later calls may raise the peak before this one's backward pass runs.
        call.save_state(Arc::new(*peak))
    }

    fn backward(&self, call: &Call) -> Result<()> {
        call.output(0).assign(&(&call.input::<f32>(0) / *call.saved_state::<f32>()?));
        Ok(())
    }

    /// Dividing by a constant is its own gradient, so the same kernel serves every order.
    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        Ok(g.kernel([g.output_grad(0), g.input(1)]))
    }
}
