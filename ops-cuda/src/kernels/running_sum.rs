//! `cumsum`.

use remx_sdk::gpu::Grid;
use remx_sdk::kernel::Request;
use remx_sdk::prelude::*;

use super::{GpuKernel, Run, around, offer};
use crate::device::{Buffer, Gpu, Module};
use crate::routines::{instantiate, wide};

register!(|offers| offer::<RunningSum>(offers, "_np_cumsum"));

/// A longer lane is cut into chunks, whose totals are summed first.
const CHUNK: usize = 256;

struct RunningSum {
    module: &'static Module,
    /// `Chunks` in `running_sum.cu`.
    chunks: [usize; 5],
    /// Of the chunks' totals, with the bytes of those, if a lane has several.
    carries: Option<(Box<Self>, usize)>,
}

impl RunningSum {
    fn new([outer, length, inner]: [usize; 3], from: DType, to: DType) -> Self {
        // A 16-bit sum is rounded at each step, so it cannot start from a total.
        let size = if matches!(to, DType::F16 | DType::BF16) { length } else { CHUNK };
        let (count, sums) = (length.div_ceil(size), wide(to));
        let carries = || Box::new(Self::new([outer, count, inner], sums, sums));
        Self {
            module: instantiate(
                include_str!("running_sum.cu"),
                &[("T", from), ("Wide", sums), ("Out", to)],
            ),
            chunks: [outer, length, inner, count, size],
            carries: (count > 1).then(|| (carries(), outer * count * inner * sums.size())),
        }
    }

    /// # Safety
    /// The arrays must have the sizes and types that it was made for. They may be the same one.
    unsafe fn run(&self, gpu: &'static Gpu, data: *mut u8, out: *mut u8) -> Result<()> {
        let [outer, _, inner, count, _] = self.chunks;
        let buffer =
            self.carries.as_ref().map(|&(_, bytes)| Buffer::new(gpu, bytes)).transpose()?;
        let totals = buffer.as_ref().map_or(std::ptr::null_mut(), Buffer::data);
        let grid = Grid::covering(outer * count * inner);
        // SAFETY: the caller's promise, and there is a total for each chunk.
        unsafe {
            if let Some((carries, _)) = &self.carries {
                self.module.launch(gpu, "add_up", grid, &[&data, &totals, &self.chunks])?;
                carries.run(gpu, totals, totals)?;
            }
            self.module.launch(gpu, "scan", grid, &[&data, &totals, &out, &self.chunks])
        }
    }
}

impl GpuKernel for RunningSum {
    fn prepare(request: &Request) -> Result<Option<Self>> {
        let (data, to) = (&request.inputs()[0], request.outputs()[0].dtype());
        let axis = request.params::<remx_numpy_spec::RunningSum>()?.axis;
        Ok(Some(Self::new(around(data.shape(), axis)?, data.dtype(), to)))
    }

    unsafe fn queue(&self, run: &Run) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run(run.gpu, run.input(0), run.output(0)) }
    }
}
