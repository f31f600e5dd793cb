//! The common samplers. Parameters that describe no distribution are left to the CPU to refuse.

use remx_nn_spec::DropoutMask;
use remx_random_spec::{self as spec, Normal, RandInt, Uniform};
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, offer};
use crate::device::Module;
use crate::routines::instantiate;

const UNIFORM: usize = 0;
const NORMAL: usize = 1;
const INTEGER: usize = 2;
const MASK: usize = 3;

register!(|offers| {
    offer::<Sampler<UNIFORM>>(offers, "_random_uniform");
    offer::<Sampler<UNIFORM>>(offers, "_random_uniform_like");
    offer::<Sampler<NORMAL>>(offers, "_random_normal");
    offer::<Sampler<NORMAL>>(offers, "_random_normal_like");
    offer::<Sampler<INTEGER>>(offers, "_random_randint");
    offer::<Sampler<MASK>>(offers, "_dropout_mask");
});

struct Sampler<const LAW: usize> {
    module: &'static Module,
    /// The bits of the kernel's last two arguments.
    parameters: [u64; 2],
}

impl<const LAW: usize> GpuKernel for Sampler<LAW> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let dtype = request.outputs()[0].dtype();
        let finite = |values: [f32; 2], is_valid: bool| {
            (is_valid && values.iter().all(|x| x.is_finite()))
                .then(|| values.map(|x| f64::from(x).to_bits()))
        };
        let parameters = match LAW {
            UNIFORM => {
                let Uniform { low, high } = request.params::<spec::Sampler<_>>()?.law;
                finite([low, high], low <= high)
            }
            NORMAL => {
                let Normal { loc, scale } = request.params::<spec::Sampler<_>>()?.law;
                finite([loc, scale], scale > 0.0)
            }
            INTEGER => {
                let fits = |end: i64| dtype == DType::I64 || i32::try_from(end).is_ok();
                let RandInt { low, high, .. } = request.params()?;
                (low < high && fits(low) && fits(high - 1))
                    .then(|| [low as u64, high.abs_diff(low)])
            }
            _ => Some([
                (f64::from(request.params::<DropoutMask>()?.p) * f64::from(1 << 30)) as u64,
                0,
            ]),
        };
        Ok(parameters.map(|parameters| Self {
            module: instantiate(include_str!("samplers.cu"), &[("T", dtype)]),
            parameters,
        }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (count, key, [first, second]) =
            (run.call.size(Out(0)), run.call.random().key(), self.parameters);
        let (name, grid) = (
            ["uniform", "normal", "integer", "mask"][LAW],
            Grid::covering(if LAW == MASK { count / 4 } else { count }),
        );
        // SAFETY: the caller's promise.
        unsafe {
            self.module.launch(
                run.gpu,
                name,
                grid,
                &[&run.output(0), &count, &key, &first, &second],
            )
        }
    }
}
