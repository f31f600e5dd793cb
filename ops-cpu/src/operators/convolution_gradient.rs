//! `Deconvolution`, and the gradients of it and of `Convolution`, for NHWC images.

use remx_nn_spec as spec;
use remx_sdk::prelude::*;

use super::{FormulaParams, nchw_shape};
use crate::convolution::Layout;
use crate::kernels::convolution::{Case, Convolves};
use crate::kernels::level;

const INPUTS: [&str; 3] = ["data", "weight", "bias"];

register!(|offers| {
    let gradient = |name| Definition::new(name).inputs(["head", "data", "weight"]).internal();
    offers.operator::<NhwcGradient<spec::Convolution>>(gradient("_cpu_convolution_gradient"));
    offers.operator::<NhwcGradient<spec::Deconvolution>>(gradient("_cpu_deconvolution_gradient"));
});

#[derive(Params)]
struct NhwcGradient<P: Convolves>(P);

#[operator]
impl<P: Convolves> Operator for NhwcGradient<P> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_outputs(INPUTS.into_iter().take(2 + usize::from(self.0.has_bias())));
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        nhwc_case(&self.0, call.shape(In(1)))?.gradient(call)
    }
}

#[derive(Params)]
struct NhwcDeconvolution {
    #[param(flatten)]
    params: spec::Deconvolution,
    #[param(flatten)]
    formula: FormulaParams,
}

#[operator(name = "_cpu_deconvolution", inputs = ["data", "weight", "bias"], internal)]
impl Operator for NhwcDeconvolution {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.keep_input_if("bias", self.params.has_bias());
        self.formula.add_ports(signature);
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let formula = self.formula.epilogue(level()?, call);
        nhwc_case(&self.params, call.shape(In(0)))?.forward(call, formula.as_ref())
    }
}

fn nhwc_case(params: &impl Convolves, data: &[usize]) -> Result<Case> {
    let case = Case::new(params, &nchw_shape(data), Layout::Nhwc);
    case.ok_or_else(|| error!("it cannot convolve images of shape {}", Tuple(data)))
}
