//! Reductions along any axes. The order of each sum follows from the shape and the GPU's size.

use remx_sdk::{DType, Result, Spec};
use remx_tensor_spec::Strided;

use super::walk::Walk;
use super::{THREADS, grid_of_lines, instantiate, lanes_for, wide};
use crate::device::{Buffer, Gpu, Module};

/// A reducer of `reduce.cu`.
pub type Reducer = &'static str;
pub const SUM: Reducer = "Sum<false>";

/// `Pass` in `reduce.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Pass {
    kept: Walk,
    reduced: Walk,
    outputs: usize,
    length: usize,
    lanes: usize,
    has_rows: usize,
    divisor: usize,
}

impl Pass {
    fn new(shape: &[usize], is_reduced: &[bool], divisor: usize) -> Option<Self> {
        let strides = Strided::whole(shape).strides;
        let walk = |wanted: bool| {
            let axes = (0..shape.len()).filter(|&axis| is_reduced[axis] == wanted);
            Walk::new(axes.map(|axis| (shape[axis], [strides[axis]; 2])))
        };
        let (kept, reduced) = (walk(false)?, walk(true)?);
        let (outputs, length, has_rows) = (kept.count(), reduced.count(), reduced.has_rows());
        // Neighbouring threads must read neighbouring elements.
        let side_by_side = if has_rows { 1 } else { outputs.next_power_of_two().min(32) };
        let lanes = lanes_for(length).min(THREADS / side_by_side);
        Some(Self { kept, reduced, outputs, length, lanes, has_rows: has_rows.into(), divisor })
    }
}

pub struct Reduction {
    module: &'static Module,
    pass: Pass,
}

impl Reduction {
    /// A sum is divided by `divisor`. None if the axes alternate too often.
    pub fn new(
        reducer: Reducer,
        data: &Spec,
        is_reduced: &[bool],
        out: DType,
        divisor: usize,
    ) -> Option<Self> {
        let source = format!("{}REDUCE_BY({reducer})\n", include_str!("reduce.cu"));
        let types = [("T", data.dtype()), ("Wide", wide(data.dtype())), ("Out", out)];
        Some(Self {
            module: instantiate(&source, &types),
            pass: Pass::new(data.shape(), is_reduced, divisor)?,
        })
    }

    /// Sums `[outer, channels, inner]` to the channels.
    pub fn of_channels(dims: [usize; 3], dtype: DType) -> Option<Self> {
        Self::new(SUM, &Spec::new(&dims, dtype), &[true, false, true], dtype, 1)
    }

    /// # Safety
    /// The arrays must have the sizes and types that it was made for, and not overlap.
    pub unsafe fn run(&self, gpu: &'static Gpu, data: *const u8, out: *mut u8) -> Result<()> {
        /// No total is larger.
        const TOTAL_BYTES: usize = 16;
        let Pass { outputs, length, lanes, divisor, .. } = self.pass;
        let mut grid = grid_of_lines(outputs, lanes);
        // A few long lines would leave most of the GPU idle.
        let count =
            (4 * gpu.processors / grid.blocks[0] as usize).min(length / (16 * lanes)).max(1);
        grid.blocks[1] = count as u32;
        let parts =
            (count > 1).then(|| Buffer::new(gpu, count * outputs * TOTAL_BYTES)).transpose()?;
        let totals = parts.as_ref().map_or(std::ptr::null_mut(), Buffer::data);
        // SAFETY: the caller's promise, and the parts have room for each row of blocks.
        unsafe {
            self.module.launch(gpu, "reduce_data", grid, &[&data, &totals, &out, &self.pass])?;
            let last = (count > 1).then(|| Pass::new(&[count, outputs], &[true, false], divisor));
            let Some(last) = last.flatten() else { return Ok(()) };
            self.module.launch(
                gpu,
                "reduce_parts",
                grid_of_lines(outputs, last.lanes),
                &[&totals, &totals, &out, &last],
            )
        }
    }
}
