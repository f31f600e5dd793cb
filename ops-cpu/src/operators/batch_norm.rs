use remx_sdk::prelude::*;

use super::FormulaParams;
use crate::kernels::batch_norm::BatchNormKernel;
use crate::kernels::level;

#[derive(Params)]
struct FusedBatchNorm {
    #[param(flatten)]
    params: remx_nn_spec::BatchNorm,
    addend: bool,
    low: f32,
    high: f32,
    #[param(flatten)]
    formula: FormulaParams,
}

/// `BatchNorm` along the last axis with the batch's statistics, and its epilogue.
#[operator(
    name = "_cpu_batch_norm",
    inputs = ["data", "gamma", "beta", "addend"],
    outputs = ["output", "mean", "var"],
    internal,
)]
impl Operator for FusedBatchNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("addend", self.addend);
        self.formula.add_ports(signature);
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (params, channels) = (self.params.clone(), call.size(In(1)));
        let kernel = BatchNormKernel { params, dims: [call.size(In(0)) / channels, channels, 1] };
        let (addend, formula) =
            (self.addend.then(|| call.input_slice(3)), self.formula.epilogue(level()?, call));
        kernel.forward(call, addend, [self.low, self.high], formula.as_ref())
    }
}
