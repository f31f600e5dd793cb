//! `GroupNorm`, `InstanceNorm` and their gradients.

use std::marker::PhantomData;

use remx_nn_spec as spec;
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::{Call, Params, Result, register};

use super::batch_norm::{SHORTEST_RUN, store_pairs};
use super::{is_single_precision, level};
use crate::batch_norm::GroupNorm;
use crate::convolution::Layout;

register!(|offers| {
    offers.kernel::<GroupNormKernel<spec::GroupNorm, false>>("GroupNorm");
    offers.kernel::<GroupNormKernel<spec::GroupNorm, true>>("_backward_GroupNorm");
    offers.kernel::<GroupNormKernel<spec::InstanceNorm, false>>("InstanceNorm");
    offers.kernel::<GroupNormKernel<spec::InstanceNorm, true>>("_backward_InstanceNorm");
});

/// The parameters of `GroupNorm` or of `InstanceNorm`.
pub trait Normalizes: Params + Send + Sync + 'static {
    /// None if the statistics are outputs too.
    fn eps(&self) -> Option<f32>;
}

impl Normalizes for spec::GroupNorm {
    fn eps(&self) -> Option<f32> {
        (!self.statistics.output_mean_var).then_some(self.statistics.eps)
    }
}

impl Normalizes for spec::InstanceNorm {
    fn eps(&self) -> Option<f32> {
        Some(self.eps)
    }
}

/// Takes the head gradient, the data and gamma from the first inputs.
pub fn gradient(norm: &GroupNorm, call: &Call, statistics: Option<&[[f32; 2]]>) {
    let (inputs, out) = ([0, 1, 2].map(|i| call.input_slice(i)), call.wants(0));
    store_pairs(call, &norm.gradient(inputs, statistics, out.then(|| call.output_slice(0))));
}

/// The gradient takes the head gradient, and then the same inputs.
struct GroupNormKernel<P, const IS_GRADIENT: bool>(GroupNorm, PhantomData<P>);

impl<P: Normalizes, const IS_GRADIENT: bool> Kernel for GroupNormKernel<P, IS_GRADIENT> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let eps = request.params::<P>().ok().and_then(|params| params.eps());
        let (Some(eps), [.., data, gamma, _]) = (eps, request.inputs()) else { return Ok(None) };
        let (&[images, channels, ..], groups) = (data.shape(), gamma.size()) else {
            return Ok(None);
        };
        let suits = is_single_precision(request)
            && data.size() > 0
            && data.size() >= images * groups * SHORTEST_RUN;
        let norm =
            GroupNorm { level: level()?, layout: Layout::Nchw, images, channels, groups, eps };
        Ok(suits.then_some(Self(norm, PhantomData)))
    }

    fn run(&self, call: &Call) -> Result<()> {
        if IS_GRADIENT {
            gradient(&self.0, call, None);
        } else {
            self.0.forward([0, 1, 2].map(|i| call.input_slice(i)), None, call.output_slice(0));
        }
        Ok(())
    }
}
