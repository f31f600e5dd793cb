//! `GroupNorm`, `InstanceNorm` and their gradients, for NHWC images.

use remx_sdk::prelude::*;

use super::FormulaParams;
use crate::batch_norm::GroupNorm;
use crate::convolution::Layout;
use crate::kernels::{group_norm, level};

/// `data` is the place of that input, which gamma follows.
fn norm(call: &Call, data: usize, eps: f32) -> Result<GroupNorm> {
    let &[images, .., channels] = call.shape(In(data)) else { bail!("data must be images") };
    let groups = call.size(In(data + 1));
    Ok(GroupNorm { level: level()?, layout: Layout::Nhwc, images, channels, groups, eps })
}

#[derive(Params)]
struct NhwcGroupNorm {
    eps: f32,
    /// Whether it has that output, for its gradient.
    #[param(default = false)]
    statistics: bool,
    #[param(flatten)]
    formula: FormulaParams,
}

#[operator(name = "_cpu_group_norm", inputs = ["data", "gamma", "beta"], internal)]
impl Operator for NhwcGroupNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        if self.statistics {
            signature.add_output("statistics", false);
        }
        self.formula.add_ports(signature);
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let (norm, inputs) = (norm(call, 0, self.eps)?, [0, 1, 2].map(|i| call.input_slice(i)));
        let formula = self.formula.epilogue(norm.level, call);
        let statistics = norm.forward(inputs, formula.as_ref(), call.output_slice(0));
        if self.statistics {
            call.output_slice(1).copy_from_slice(statistics.as_flattened());
        }
        Ok(())
    }
}

#[derive(Params)]
struct NhwcGroupNormGradient {
    eps: f32,
    /// Whether the last input is those of the forward call. Otherwise it is beta, and is not read.
    #[param(default = false)]
    statistics: bool,
}

#[operator(
    name = "_cpu_group_norm_gradient",
    inputs = ["head", "data", "gamma", "statistics"],
    outputs = ["data", "gamma", "beta"],
    internal,
)]
impl Operator for NhwcGroupNormGradient {
    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let statistics = self.statistics.then(|| call.input_slice(3).as_chunks().0);
        group_norm::gradient(&norm(call, 1, self.eps)?, call, statistics);
        Ok(())
    }
}
