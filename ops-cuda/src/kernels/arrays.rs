//! Ranges, shapes, and what a training loop does to many arrays at once.

use remx_sdk::Spec;
use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;
use remx_tensor_spec::creation::Range;

use super::{GpuKernel, Run, offer};
use crate::device::{Gpu, Module, driver};
use crate::routines::{instantiate, wide};
use crate::vendor::nccl;

register!(|offers| {
    offer::<Arange>(offers, "_arange");
    offer::<Extent<false>>(offers, "shape_array");
    offer::<Extent<true>>(offers, "size_array");
    offer::<Reset>(offers, "reset_arrays");
    offer::<AllFinite>(offers, "all_finite");
    offer::<AllFinite>(offers, "multi_all_finite");
});

fn module(spec: &Spec) -> &'static Module {
    instantiate(include_str!("arrays.cu"), &[("T", spec.dtype()), ("Wide", wide(spec.dtype()))])
}

/// # Safety
/// There must be that many elements of the module's type, which are the caller's to write.
unsafe fn fill(gpu: &Gpu, module: &Module, data: *mut u8, count: usize, value: f64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        module.launch(
            gpu,
            "count_up",
            Grid::covering(count),
            &[&data, &count, &value, &0f64, &1usize],
        )
    }
}

/// # Safety
/// There must be that many elements of the type, which are the caller's to write.
pub unsafe fn fill_with_ones(gpu: &Gpu, data: *mut u8, count: usize, dtype: DType) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { fill(gpu, module(&Spec::new(&[count], dtype)), data, count, 1.0) }
}

struct Arange(&'static Module, Range);

impl GpuKernel for Arange {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        Ok(Some(Self(module(&request.outputs()[0]), request.params()?)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let (Self(module, range), count) = (self, run.call.size(Out(0)));
        // SAFETY: the caller's promise.
        unsafe {
            module.launch(
                run.gpu,
                "count_up",
                Grid::covering(count),
                &[&run.output(0), &count, &range.bounds().0, &range.step, &range.repeat],
            )
        }
    }
}

/// The numbers that it writes.
struct Extent<const FLAT: bool>(&'static Module, Vec<usize>);

impl<const FLAT: bool> GpuKernel for Extent<FLAT> {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let data = &request.inputs()[0];
        let numbers = if FLAT { vec![data.size()] } else { data.shape().to_vec() };
        Ok(Some(Self(module(&request.outputs()[0]), numbers)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        self.1.iter().enumerate().try_for_each(|(place, &number)| {
            let out = run.output(0).wrapping_add(place * size_of::<i64>());
            // SAFETY: the output has an int64 for each number.
            unsafe { fill(run.gpu, self.0, out, 1, number as f64) }
        })
    }
}

struct Reset;

impl GpuKernel for Reset {
    fn prepare(_: &Request) -> Result<Option<Self>> {
        Ok(Some(Self))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        (0..run.call.input_count()).try_for_each(|index| run.call.clear(In(index)))
    }
}

struct AllFinite {
    modules: Vec<&'static Module>,
    starts_anew: bool,
}

impl GpuKernel for AllFinite {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let starts_anew =
            request.params::<remx_optimizer_spec::AllFinite<true>>()?.verdict.init_output;
        Ok(Some(Self { modules: request.inputs().iter().map(module).collect(), starts_anew }))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        let verdict = run.output(0);
        // SAFETY: the caller's promise, and the output is one float.
        unsafe {
            if self.starts_anew {
                driver!(cuMemsetD32Async(verdict as u64, 1f32.to_bits(), 1, run.gpu.stream()))?;
            }
            self.modules.iter().enumerate().try_for_each(|(index, module)| {
                let count = run.call.size(In(index));
                module.launch(
                    run.gpu,
                    "lower_unless_finite",
                    Grid::covering(count),
                    &[&run.input(index), &count, &verdict],
                )
            })
        }
    }
}

#[derive(Params)]
struct NcclSum;

/// The sum of one array from each of some GPUs, on the first. The `nccl` key-value store calls it.
#[operator(name = "_nccl_sum", inputs = ["parts[]: The arrays."], count = "num_args", internal)]
impl Operator for NcclSum {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.any_device();
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let ports = (0..call.input_count()).map(In);
        let is_placed = ports.clone().all(|port| call.is_on_gpu(port))
            && call.device(Out(0)) == call.device(In(0));
        ensure!(is_placed, "the parts must be on GPUs, and the sum on the first of those");
        let parts: Vec<_> = ports.map(|port| (call.device(port).id, call.raw(port).data)).collect();
        let out = call.raw(Out(0));
        // SAFETY: the default rules give all operands one spec.
        unsafe { nccl::sum(&parts, out.data, &Spec::new(out.shape, out.dtype)) }
    }
}
