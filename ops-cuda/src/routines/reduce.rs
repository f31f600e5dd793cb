//! Reductions along any axes. The order of each sum follows from the shape and the GPU's size.

use remx_sdk::gpu::Argument;
use remx_sdk::{DType, Result, Spec};
use remx_tensor_spec::Strided;

use super::walk::Walk;
use super::{THREADS, grid_of_lines, instantiate, lanes_for, wide};
use crate::device::{Buffer, Gpu, Module};

/// A reducer of `reduce.cu`.
pub type Reducer = &'static str;
pub const SUM: Reducer = "Sum<false>";

/// What the source of a kernel that [`Pass::launch`] runs must start with.
pub const PASS: &str = include_str!("pass.cu");

/// `Pass` in `pass.cu`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pass {
    kept: Walk,
    reduced: Walk,
    outputs: usize,
    length: usize,
    lanes: usize,
    has_rows: usize,
    reads_parts: usize,
}

impl Pass {
    /// None if the axes alternate too often.
    pub fn new(shape: &[usize], is_reduced: &[bool]) -> Option<Self> {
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
        Some(Self {
            kept,
            reduced,
            outputs,
            length,
            lanes,
            has_rows: has_rows.into(),
            reads_parts: 0,
        })
    }

    /// # Safety
    /// The kernel must take these arguments, and then the parts and the pass that it gives to `reduce`.
    pub unsafe fn launch(
        &self,
        gpu: &'static Gpu,
        (module, kernel): (&Module, &str),
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        /// `reduce` checks that no total is larger.
        const TOTAL_BYTES: usize = 24;
        let Self { outputs, length, lanes, .. } = *self;
        let mut grid = grid_of_lines(outputs, lanes);
        // A few long lines would leave most of the GPU idle.
        let count =
            (4 * gpu.processors / grid.blocks[0] as usize).min(length / (16 * lanes)).max(1);
        grid.blocks[1] = count as u32;
        let buffer =
            (count > 1).then(|| Buffer::new(gpu, count * outputs * TOTAL_BYTES)).transpose()?;
        let parts = buffer.as_ref().map_or(std::ptr::null_mut(), Buffer::data);
        // SAFETY: the caller's promise, and the parts have room for each row of blocks.
        let launch = |grid, pass: &Self| unsafe {
            module.launch(gpu, kernel, grid, &[arguments, &[&parts, pass]].concat())
        };
        launch(grid, self)?;
        let last = (count > 1).then(|| Self::new(&[count, outputs], &[true, false])).flatten();
        last.map_or(Ok(()), |last| {
            launch(grid_of_lines(outputs, last.lanes), &Self { reads_parts: 1, ..last })
        })
    }
}

pub struct Reduction {
    module: &'static Module,
    pass: Pass,
    divisor: usize,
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
        let source = format!("{PASS}{}REDUCE_BY({reducer})\n", include_str!("reduce.cu"));
        let types = [("T", data.dtype()), ("Wide", wide(data.dtype())), ("Out", out)];
        Some(Self {
            module: instantiate(&source, &types),
            pass: Pass::new(data.shape(), is_reduced)?,
            divisor,
        })
    }

    /// Sums `[outer, channels, inner]` to the channels.
    pub fn of_channels(dims: [usize; 3], dtype: DType) -> Option<Self> {
        Self::new(SUM, &Spec::new(&dims, dtype), &[true, false, true], dtype, 1)
    }

    /// # Safety
    /// The arrays must have the sizes and types that it was made for, and not overlap.
    pub unsafe fn run(&self, gpu: &'static Gpu, data: *const u8, out: *mut u8) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.pass.launch(gpu, (self.module, "reduce_to"), &[&data, &out, &self.divisor]) }
    }
}
