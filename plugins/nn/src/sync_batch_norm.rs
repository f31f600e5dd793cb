//! Batch normalization over a batch that is spread over devices.

use remx_sdk::prelude::*;

use crate::batch_norm_variants::BatchNormV1;
use crate::sums::{mean_over, widened};

#[derive(Params)]
struct AllSum {
    key: String,
    #[param(min = 1)]
    participants: usize,
}

impl AllSum {
    fn call(&self, key: &str, share: Value) -> Value {
        op("_all_sum").attr("key", key).attr("participants", self.participants).call([share])
    }
}

/// The sum of the inputs of all calls that have this key.
#[operator(name = "_all_sum", internal)]
impl Operator for AllSum {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.all_reduces();
        Ok(())
    }

    fn compute<T: Bits>(&self, call: &Call) -> Result<()> {
        call.output_slice::<T>(0).copy_from_slice(call.input_slice(0));
        Ok(())
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(vec![self.call(&format!("the gradient of {}", self.key), backward.output_grad(0))])
    }
}

#[derive(Params)]
struct SyncBatchNorm {
    #[param(flatten)]
    local: BatchNormV1,
    /// The number of devices that share a batch.
    #[param(default = 1, min = 1)]
    ndev: usize,
    /// Names the layer across devices.
    key: String,
}

impl SyncBatchNorm {
    fn is_shared(&self, is_training: bool) -> bool {
        self.ndev > 1 && self.local.modern().0.uses_batch_statistics(is_training)
    }

    /// The mean and the variance of each channel over all shares, which may differ in size. The sums are
    /// float64, so that their difference keeps its digits.
    fn moments(&self, data: Value) -> [Value; 2] {
        let (shape, data) = (data.shape(), widened(data));
        let count = (shape[0] * shape[2]) as f64;
        let mean = mean_over(data, vec![0, 2]);
        let variance = mean_over(map([mean, data], |[mean, x]| (x - mean).square()), vec![0, 2]);
        let [mean, variance] = [mean, variance].map(|moment| match count {
            0.0 => Value::full(&moment.shape(), DType::F64, 0.0),
            _ => moment.cast(DType::F64),
        });
        let counts = Value::full(&mean.shape(), DType::F64, count);
        let own = [counts, mean * count, (variance + mean * mean) * count];
        // An error shows the key.
        let key = format!("_contrib_SyncBatchNorm '{}'", self.key);
        let all_sum = AllSum { key, participants: self.ndev };
        let totals = all_sum.call(&all_sum.key, op("Concat").attr("dim", 0).call(own));
        let totals = op("SliceChannel").attr("axis", 0).attr("num_outputs", 3).call_all([totals]);
        let mean = totals[1] / totals[0];
        let variance = map([totals[2] / totals[0], mean], |[of_squares, mean]| {
            (of_squares - mean.square()).max(0)
        });
        [mean, variance].map(|moment| moment.cast(data.dtype()))
    }
}

/// `BatchNorm` for a batch that is spread over devices. Its third output is the variance.
///
/// In training, a device's results are ready once all `ndev` devices have called the layer.
#[operator(
    name = "_contrib_SyncBatchNorm",
    inputs = ["data", "gamma", "beta", "moving_mean", "moving_var"],
    mutates = ["moving_mean", "moving_var"],
)]
impl Operator for SyncBatchNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.local.modern().add_ports(signature);
        if self.is_shared(true) {
            signature.keeps_statistics();
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.local.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.local.types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        if !self.is_shared(forward.is_training()) {
            return self.local.compose(forward);
        }
        let (params, data) = (self.local.modern().0, forward.input(0));
        let dims = params.geometry(&data.shape())?;
        let [mean, variance] = self.moments(data.reshape(&dims));
        let [gamma, beta] = [1, 2].map(|index| forward.input(index).reshape(&[dims[1], 1]));
        let inverse = map([variance], |[variance]| (variance + params.eps).sqrt().recip());
        let scale = if params.fix_gamma { inverse } else { inverse * gamma };
        let operands = [data.reshape(&dims), mean, scale, beta];
        let out = map(operands, |[x, mean, scale, beta]| (x - mean) * scale + beta);
        let [mean, variance] = [mean, variance].map(|moment| moment.reshape(&[dims[1]]));
        Ok(vec![out.reshape(&data.shape()), mean, variance])
    }

    fn update_statistics(&self, inputs: &[Value], outputs: &[Value]) -> Result<()> {
        let params = self.local.modern().0;
        let inverse = map([outputs[2]], |[variance]| (variance + params.eps).sqrt().recip());
        let update = op("_update_moving_statistics").attr("momentum", params.momentum);
        update.attr("eps", params.eps).call_all([outputs[1], inverse, inputs[3], inputs[4]]);
        Ok(())
    }
}
