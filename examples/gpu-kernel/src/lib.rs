//! An operator with a kernel for the CPU, and one in CUDA for GPUs.

use std::sync::LazyLock;

use remx_sdk::DeviceKind;
use remx_sdk::gpu::{Grid, Module};
use remx_sdk::kernel::{Kernel, Request};
use remx_sdk::prelude::*;

plugin!();

#[derive(Params)]
struct Differences;

/// Each element minus the one before it, in row-major order.
#[operator(name = "differences")]
impl Operator for Differences {
    fn compute<T: Number>(&self, call: &Call) -> Result<()> {
        let mut before = T::zero();
        for (out, &x) in call.output_slice::<T>(0).iter_mut().zip(call.input_slice::<T>(0)) {
            *out = x - std::mem::replace(&mut before, x);
        }
        Ok(())
    }
}

const SOURCE: &str = r#"
extern "C" __global__ void differences(const float *data, float *out, size_t count) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        out[i] = data[i] - (i > 0 ? data[i - 1] : 0);
}
"#;

register!(|offers| offers.kernel::<OnGpu>("differences"));

struct OnGpu;

impl Kernel for OnGpu {
    const DEVICE: DeviceKind = DeviceKind::GPU;

    /// Other types run on copies on the CPU.
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok((request.inputs()[0].dtype() == DType::F32).then_some(Self))
    }

    fn run(&self, call: &Call) -> Result<()> {
        static MODULE: LazyLock<Result<Module>> = LazyLock::new(|| Module::compile(SOURCE));
        let (data, out, count) = (call.raw(In(0)).data, call.raw(Out(0)).data, call.size(In(0)));
        let (module, gpu) = (MODULE.as_ref().map_err(Clone::clone)?, call.device(Out(0)));
        // SAFETY: these are the kernel's parameters, and both arrays have `count` floats.
        unsafe { module.launch("differences", gpu, Grid::covering(count), &[&data, &out, &count]) }
    }
}
