//! `BatchNorm`, where each channel has runs long enough for vectors.

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Result, register};

use super::{have_sizes, is_single_precision, level};
use crate::batch_norm::{Affine, Channel};
use crate::tasks::{self, Shared};

const SHORTEST_RUN: usize = 8;

register!(|offers| {
    offers.kernel::<Forward>("BatchNorm");
    offers.kernel::<Backward>("_backward_BatchNorm");
});

struct Case {
    params: spec::BatchNorm,
    dims: [usize; 3],
    from_batch: bool,
}

impl Case {
    /// The first `whole` inputs are as large as the data, and the others have a value per channel.
    fn new(request: &Request, whole: usize) -> Option<Self> {
        let (params, data) = (request.params::<spec::BatchNorm>().ok()?, request.inputs().first()?);
        let dims @ [_, channels, inner] = params.geometry(data.shape()).ok()?;
        let input_sizes = [0, 1, 2, 3, 4].map(|i| if i < whole { data.size() } else { channels });
        let fits = is_single_precision(request)
            && inner >= SHORTEST_RUN
            && data.size() > 0
            && have_sizes(request.inputs(), &input_sizes)
            && have_sizes(request.outputs(), &[data.size(), channels, channels]);
        fits.then(|| Self {
            from_batch: params.uses_batch_statistics(request.is_training()),
            params,
            dims,
        })
    }

    fn gamma(&self, gamma: &[f32], channel: &Channel) -> f32 {
        if self.params.fix_gamma { 1.0 } else { gamma[channel.index] }
    }

    /// Runs `body` for each channel. What it returns goes to the second and third output.
    fn for_each_channel(
        &self,
        call: &Call,
        body: impl Fn(Channel) -> [f32; 2] + Sync,
    ) -> Result<()> {
        let (level, dims) = (level()?, self.dims);
        let mut pairs = vec![0.0; 2 * dims[1]];
        tasks::for_each_chunk(
            tasks::threads_for(dims.iter().product()),
            &mut pairs,
            2,
            |index, pair| {
                pair.copy_from_slice(&body(Channel { level, dims, index }));
            },
        );
        for output in (1..3).filter(|&output| call.wants(output)) {
            let values = call.output_slice::<f32>(output).iter_mut().zip(pairs.chunks(2));
            values.for_each(|(value, pair)| *value = pair[output - 1]);
        }
        Ok(())
    }
}

struct Forward(Case);

impl Kernel for Forward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Case::new(request, 1).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let case = &self.0;
        let [data, gamma, beta, moving_mean, moving_var] =
            std::array::from_fn(|i| call.input_slice::<f32>(i));
        let out = Shared::new(call.output_slice(0));
        case.for_each_channel(call, |channel| {
            let (mean, variance) = match case.from_batch {
                true => channel.moments(data),
                false => (moving_mean[channel.index].into(), moving_var[channel.index].into()),
            };
            let (mean, inverse) = (mean as f32, case.params.inverse_deviation(variance) as f32);
            let scale = inverse * case.gamma(gamma, &channel);
            let affine = Affine { head_scale: 0.0, mean, scale, shift: beta[channel.index] };
            // SAFETY: each channel is one task.
            unsafe { channel.transform(None, data, affine, &out) };
            [mean, inverse]
        })
    }
}

struct Backward(Case);

impl Kernel for Backward {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Case::new(request, 2).map(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let case = &self.0;
        let [head, data, gamma, means, inverses] =
            std::array::from_fn(|i| call.input_slice::<f32>(i));
        let data_grad = call.wants(0).then(|| Shared::new(call.output_slice(0)));
        case.for_each_channel(call, |channel| {
            let (mean, inverse) = (means[channel.index], inverses[channel.index]);
            let [total, dot] = channel.gradient_sums(head, data, mean);
            let (beta_grad, gamma_grad) = (total as f32, dot as f32 * inverse);
            let scale = inverse * case.gamma(gamma, &channel);
            let (head, data, affine) = if case.from_batch {
                let share = -scale / channel.len() as f32;
                (
                    Some(head),
                    data,
                    Affine {
                        head_scale: scale,
                        mean,
                        scale: share * gamma_grad * inverse,
                        shift: share * beta_grad,
                    },
                )
            } else {
                (None, head, Affine { head_scale: 0.0, mean: 0.0, scale, shift: 0.0 })
            };
            if let Some(data_grad) = &data_grad {
                // SAFETY: each channel is one task.
                unsafe { channel.transform(head, data, affine, data_grad) };
            }
            [if case.params.fix_gamma { 0.0 } else { gamma_grad }, beta_grad]
        })
    }
}
