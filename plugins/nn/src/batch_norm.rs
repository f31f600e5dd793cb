use remx_sdk::prelude::*;

use crate::sums::{channel_runs, mean_and_variance, moments, sum, sum_over, sum_pairs, widened};

#[derive(Params)]
pub struct BatchNorm(pub remx_nn_spec::BatchNorm);

impl BatchNorm {
    pub fn add_ports(&self, signature: &mut Signature) {
        signature.add_output("mean", !self.0.output_mean_var);
        signature.add_output("var", !self.0.output_mean_var);
        signature.variable_attr("moving_mean", "__init__", r#"["zero", {}]"#);
        signature.variable_attr("moving_var", "__init__", r#"["one", {}]"#);
    }

    fn gamma<T: Float>(&self, gamma: &[T], channel: usize) -> T {
        if self.0.fix_gamma { T::one() } else { gamma[channel] }
    }
}

/// Normalises each channel, then scales it by `gamma` and shifts it by `beta`.
///
/// Training uses the batch's mean and variance, and each recorded pass moves `moving_mean` and
/// `moving_var` towards them. Prediction uses those two.
#[operator(
    name = "BatchNorm",
    aliases = ["_npx_batch_norm"],
    inputs = [
        "data: The batch.",
        "gamma: Each channel's scale.",
        "beta: Each channel's shift.",
        "moving_mean: Each channel's running mean.",
        "moving_var: Each channel's running variance.",
    ],
    mutates = ["moving_mean", "moving_var"],
)]
impl Operator for BatchNorm {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.add_ports(signature);
        signature.keeps_statistics();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.same([In(0), Out(0)])?;
        let Some(data) = shapes.dims(In(0)) else { return Ok(()) };
        let channels = data[axis_index(self.0.axis, data.len())?];
        PER_CHANNEL.into_iter().try_for_each(|port| shapes.set(port, [channels]))
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.same([In(0), Out(0)])?;
        let Some(dtype) = types.get(In(0)) else { return Ok(()) };
        types.require_float(In(0))?;
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        PER_CHANNEL.into_iter().try_for_each(|port| types.set(port, wide))
    }

    fn compute<T: Float>(&self, call: &Call) -> Result<()> {
        let dims @ [outer, channels, inner] = self.0.geometry(call.shape(In(0)))?;
        let [data, gamma, beta, moving_mean, moving_var] =
            std::array::from_fn(|index| call.input_slice::<T>(index));
        let from_batch = self.0.uses_batch_statistics(call.is_training());
        let mut statistics = scratch::filled([T::zero(); 2], channels);
        let cost = if from_batch { outer * inner } else { 1 };
        parallel::rows(&mut statistics, 1, cost, |channel, slot| {
            let (mean, variance) = match from_batch {
                true => moments(channel_runs(data, dims, channel)),
                false => (moving_mean[channel].as_f64(), moving_var[channel].as_f64()),
            };
            slot[0] = [mean, self.0.inverse_deviation(variance)].map(T::of);
        });
        parallel::rows(call.output_slice::<T>(0), inner, inner, |row, out| {
            let channel = row % channels;
            let [mean, inverse] = statistics[channel];
            let (scale, shift) = (inverse * self.gamma(gamma, channel), beta[channel]);
            for (out, &x) in out.iter_mut().zip(&data[row * inner..]) {
                *out = (x - mean) * scale + shift;
            }
        });
        for output in (1..3).filter(|&output| call.wants(output)) {
            let pairs = call.output_slice::<T>(output).iter_mut().zip(&statistics);
            pairs.for_each(|(out, pair)| *out = pair[output - 1]);
        }
        Ok(())
    }

    fn update_statistics(&self, inputs: &[Value], outputs: &[Value]) -> Result<()> {
        if inputs[0].size() > 0 && !self.0.use_global_stats {
            let update = op("_update_moving_statistics").attr("momentum", self.0.momentum);
            update.attr("eps", self.0.eps).call_all([outputs[1], outputs[2], inputs[3], inputs[4]]);
        }
        Ok(())
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let (data, mean, inverse) = (g.input(0), g.output(1), g.output(2));
        let mut gradients = g.kernel([g.output_grad(0), data, g.input(1), mean, inverse]);
        gradients.truncate(3);
        if self.0.output_mean_var && self.0.uses_batch_statistics(g.is_training()) {
            let [outer, channels, inner] = self.0.geometry(&data.shape())?;
            let [part, x] = [gradients[0], data].map(|all| all.reshape(&[outer, channels, inner]));
            let [mean, inverse, to_mean, to_inverse] =
                [mean, inverse, g.output_grad(1), g.output_grad(2)]
                    .map(|each| each.reshape(&[channels, 1]));
            let count = (outer * inner) as f64;
            let total = map([part, x, mean, inverse, to_mean, to_inverse], |operands| {
                let [part, x, mean, inverse, to_mean, to_inverse] = operands;
                part + (to_mean - to_inverse * inverse * inverse.square() * (x - mean)) / count
            });
            gradients[0] = total.reshape(&data.shape());
        }
        Ok(gradients)
    }

    fn backward<T: Float>(&self, call: &Call) -> Result<()> {
        let dims @ [outer, channels, inner] = self.0.geometry(call.shape(In(0)))?;
        let [head, data, gamma, means, inverses] =
            std::array::from_fn(|index| call.input_slice::<T>(index));
        // Each channel's gradients of gamma and of beta.
        let mut totals = scratch::filled([T::zero(); 2], channels);
        parallel::rows(&mut totals, 1, outer * inner, |channel, slot| {
            let (mean, heads) = (means[channel], channel_runs(head, dims, channel));
            let runs = heads.clone().zip(channel_runs(data, dims, channel));
            let dot: f64 = runs.map(|(g, x)| sum_pairs(g, x, |g, x| g * (x - mean))).sum();
            let total = heads.map(|run| sum(run, |g| g)).sum();
            slot[0] = [T::of(dot) * inverses[channel], T::of(total)];
        });
        if call.wants(0) {
            let from_batch = self.0.uses_batch_statistics(call.is_training());
            let share = T::of(((outer * inner) as f64).recip());
            parallel::rows(call.output_slice::<T>(0), inner, inner, |row, out| {
                let channel = row % channels;
                let (mean, inverse) = (means[channel], inverses[channel]);
                let scale = inverse * self.gamma(gamma, channel);
                let [dot, total] = totals[channel].map(|total| total * share);
                let operands = head[row * inner..].iter().zip(&data[row * inner..]);
                for (out, (&g, &x)) in out.iter_mut().zip(operands) {
                    let own = if from_batch { g - total - (x - mean) * inverse * dot } else { g };
                    *out = own * scale;
                }
            });
        }
        for output in (1 + usize::from(self.0.fix_gamma)..3).filter(|&output| call.wants(output)) {
            let pairs = call.output_slice::<T>(output).iter_mut().zip(&totals);
            pairs.for_each(|(out, pair)| *out = pair[output - 1]);
        }
        Ok(())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        let [head, data, gamma, mean, inverse] = std::array::from_fn(|index| g.input(index));
        let dims = self.0.geometry(&data.shape())?;
        let [head, x] = [head, data].map(|all| widened(all).reshape(&dims));
        let per_channel = |each: Value| each.reshape(&[dims[1], 1]);
        let [mean, inverse] = if self.0.uses_batch_statistics(g.is_training()) {
            let [mean, variance] = mean_and_variance(x, &[0, 2]);
            let deviation = map([variance], |[variance]| (variance + self.0.eps).sqrt());
            [mean, map([deviation], |[deviation]| deviation.select(deviation.recip(), 0))]
        } else {
            [mean, inverse].map(|each| per_channel(each.detach()))
        };
        let scale = if self.0.fix_gamma { inverse } else { inverse * per_channel(gamma) };
        let mut gradients = differentiate(&[(x - mean) * scale], &[head], &[data, gamma]);
        gradients.push(sum_over(head, [0, 2]).reshape(&[dims[1]]));
        Ok(g.derive(&gradients))
    }
}

const PER_CHANNEL: [remx_sdk::Port; 6] = [In(1), In(2), In(3), In(4), Out(1), Out(2)];

#[derive(Params)]
struct Update {
    momentum: f32,
    eps: f64,
}

/// Moves the running statistics towards a batch's mean and inverse standard deviation.
#[operator(name = "_update_moving_statistics", outputs = [], internal)]
fn update_moving_statistics(
    update: &Update,
    mean: Expr,
    inverse: Expr,
    moving_mean: &mut Expr,
    moving_var: &mut Expr,
) {
    let variance = inverse.select((inverse.square().recip() - update.eps).max(0), 0);
    *moving_mean = *moving_mean * update.momentum + mean * (1.0 - update.momentum);
    *moving_var = *moving_var * update.momentum + variance * (1.0 - update.momentum);
}

#[cfg(test)]
mod tests {
    use remx_sdk::testing::Case;

    fn case() -> Case {
        let case = Case::new("BatchNorm").attr("eps", 0).attr("fix_gamma", false);
        let case = case.input(&[2, 1], &[1.0f32, 5.0]);
        [3.0f32, 10.0, 1.0, 16.0].into_iter().fold(case, |case, value| case.input(&[1], &[value]))
    }

    #[test]
    fn training_uses_the_batch_and_its_kernel_leaves_the_moving_statistics() {
        let results: Vec<f64> = case().training().run().unwrap().into_iter().flatten().collect();
        assert_eq!(results, [7.0, 13.0, 3.0, 0.5, 1.0, 16.0]);
    }

    #[test]
    fn prediction_uses_the_moving_statistics() {
        assert_eq!(case().run().unwrap()[0].as_slice().unwrap(), [10.0, 13.0]);
    }
}
