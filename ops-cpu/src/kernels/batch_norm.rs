//! `BatchNorm`, where the channels are last or have runs long enough for vectors.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::{have_sizes, is_single_precision, level};
use crate::batch_norm::{Affine, Map, Sums, UNLIMITED, run};
use crate::formula_epilogue::FormulaEpilogue;

pub const SHORTEST_RUN: usize = 8;

register!(|offers| {
    offers.kernel::<BatchNormKernel>("BatchNorm");
    offers.kernel::<BatchNormGradient>("_backward_BatchNorm");
});

pub struct BatchNormKernel {
    pub params: spec::BatchNorm,
    pub dims: [usize; 3],
}

impl BatchNormKernel {
    /// The first `whole` inputs are as large as the data, and the others have a value per channel.
    fn new(request: &Request, whole: usize) -> Option<Self> {
        let (params, data) = (request.params::<spec::BatchNorm>().ok()?, request.inputs().first()?);
        let dims @ [_, channels, inner] = params.geometry(data.shape()).ok()?;
        let input_sizes = [0, 1, 2, 3, 4].map(|i| if i < whole { data.size() } else { channels });
        let fits = is_single_precision(request)
            && (inner == 1 || inner >= SHORTEST_RUN)
            && data.size() > 0
            && have_sizes(request.inputs(), &input_sizes)
            && have_sizes(request.outputs(), &[data.size(), channels, channels]);
        fits.then_some(Self { params, dims })
    }

    fn gamma(&self, gamma: &[f32], channel: usize) -> f32 {
        if self.params.fix_gamma { 1.0 } else { gamma[channel] }
    }

    /// Adds `addend` to the results, keeps them within the `limits`, and applies the `formula`.
    pub fn forward(
        &self,
        call: &Call,
        addend: Option<&[f32]>,
        limits: [f32; 2],
        formula: Option<&FormulaEpilogue>,
    ) -> Result<()> {
        let [data, gamma, beta] = std::array::from_fn(|i| call.input_slice::<f32>(i));
        let from_batch = self.params.uses_batch_statistics(call.is_training());
        let moving = (!from_batch).then(|| [3, 4].map(|i| call.input_slice::<f32>(i)));
        let derive = |channel: usize, moments| {
            let [mean, variance] = moving.map_or(moments, |all| all.map(|all| all[channel].into()));
            let (mean, inverse) = (mean as f32, self.params.inverse_deviation(variance) as f32);
            let scale = inverse * self.gamma(gamma, channel);
            (Affine { other_scale: 1.0, mean, scale, shift: beta[channel] }, [mean, inverse])
        };
        let sums = if from_batch { Sums::Moments(data) } else { Sums::None };
        let map = Map { x: data, other: addend, limits, formula, out: call.output_slice(0) };
        store_pairs(call, &run(level()?, self.dims, sums, derive, Some(map)));
        Ok(())
    }
}

/// Fills the second and third output.
pub fn store_pairs(call: &Call, pairs: &[[f32; 2]]) {
    for output in (1..3).filter(|&output| call.wants(output)) {
        let values = call.output_slice::<f32>(output).iter_mut().zip(pairs);
        values.for_each(|(value, pair)| *value = pair[output - 1]);
    }
}

impl Kernel for BatchNormKernel {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Self::new(request, 1))
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.forward(call, None, UNLIMITED, None)
    }
}

struct BatchNormGradient(BatchNormKernel);

impl Kernel for BatchNormGradient {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(BatchNormKernel::new(request, 2).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let BatchNormKernel { params, dims } = &self.0;
        let [head, data, gamma, means, inverses] =
            std::array::from_fn(|i| call.input_slice::<f32>(i));
        let from_batch = params.uses_batch_statistics(call.is_training());
        let derive = |channel: usize, sums| {
            let (statistics, gamma) =
                ([means[channel], inverses[channel]], self.0.gamma(gamma, channel));
            let (mut affine, [gamma_grad, beta_grad]) =
                Affine::of_gradient(statistics, gamma, sums, dims[0] * dims[2]);
            if !from_batch {
                affine = Affine { scale: affine.other_scale, ..Affine::ZERO };
            }
            (affine, [if params.fix_gamma { 0.0 } else { gamma_grad }, beta_grad])
        };
        let (x, other) = if from_batch { (data, Some(head)) } else { (head, None) };
        let limits = UNLIMITED;
        let map = call.wants(0).then(|| Map {
            x,
            other,
            limits,
            formula: None,
            out: call.output_slice(0),
        });
        store_pairs(call, &run(level()?, *dims, Sums::Gradient { head, data, means }, derive, map));
        Ok(())
    }
}
