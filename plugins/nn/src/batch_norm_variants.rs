//! The operators that are `BatchNorm` with something changed.

use remx_sdk::prelude::*;

use crate::batch_norm::BatchNorm;

/// All three outputs of `BatchNorm`.
fn normalise(BatchNorm(params): &BatchNorm, forward: &Forward) -> Vec<Value> {
    let call = op("BatchNorm").attr("eps", params.eps).attr("momentum", params.momentum);
    let call = call.attr("fix_gamma", params.fix_gamma).attr("axis", params.axis);
    let call = call.attr("output_mean_var", params.output_mean_var);
    call.attr("use_global_stats", params.use_global_stats).call_all(forward.inputs().to_vec())
}

#[derive(Params)]
pub struct BatchNormV1 {
    /// Added to the variance.
    #[param(default = 1e-3)]
    eps: f32,
    /// How much of the moving statistics carries over at each step.
    #[param(default = 0.9)]
    momentum: f32,
    /// Takes gamma as 1.
    #[param(default = true)]
    fix_gamma: bool,
    /// Uses the moving statistics in training too, and leaves them unchanged.
    #[param(default = false)]
    use_global_stats: bool,
    /// Also returns the mean and the variance.
    #[param(default = false)]
    output_mean_var: bool,
}

impl BatchNormV1 {
    pub fn modern(&self) -> BatchNorm {
        BatchNorm(remx_nn_spec::BatchNorm {
            eps: self.eps.into(),
            momentum: self.momentum,
            fix_gamma: self.fix_gamma,
            use_global_stats: self.use_global_stats,
            output_mean_var: self.output_mean_var,
            axis: 1,
            cudnn_off: false,
            min_calib_range: None,
            max_calib_range: None,
        })
    }
}

/// An older form of `BatchNorm`, whose third output is the variance.
#[operator(name = "BatchNorm_v1", inputs = ["data", "gamma", "beta"])]
impl Operator for BatchNormV1 {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.add_mutated_input("moving_mean");
        signature.add_mutated_input("moving_var");
        self.modern().add_ports(signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.modern().shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.modern().types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let mut outputs = normalise(&self.modern(), forward);
        if let Some(last) = outputs.last_mut() {
            *last = map([*last], |[inverse]| inverse.square().recip() - self.eps);
        }
        Ok(outputs)
    }
}

#[derive(Params)]
struct Rectified(BatchNorm);

/// `BatchNorm`, followed by `relu`.
#[operator(
    name = "_contrib_BatchNormWithReLU",
    inputs = ["data", "gamma", "beta", "moving_mean", "moving_var"],
    mutates = ["moving_mean", "moving_var"],
)]
impl Operator for Rectified {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.add_ports(signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let mut outputs = normalise(&self.0, forward);
        if let Some(first) = outputs.first_mut() {
            *first = op("relu").call([*first]);
        }
        Ok(outputs)
    }
}
