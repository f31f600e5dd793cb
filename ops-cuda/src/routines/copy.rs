//! Copies between two regular selections of one shape.

use std::sync::LazyLock;

use remx_sdk::gpu::Grid;
use remx_sdk::{DType, Result};
use remx_tensor_spec::Strided;

use super::walk::Walk;
use crate::device::{Gpu, Module};

static MODULE: LazyLock<&Module> = LazyLock::new(|| Module::shared(include_str!("copy.cu").into()));

pub struct Transfer {
    walk: Walk,
    /// In bytes.
    starts: [isize; 2],
    element: usize,
}

impl Transfer {
    /// None if the selections have too many axes.
    pub fn new(from: &Strided, to: &Strided, dtype: DType) -> Option<Self> {
        let axes = (0..from.dims.len()).map(|i| (from.dims[i], [from.strides[i], to.strides[i]]));
        let starts = [from, to].map(|view| view.offset as isize * dtype.size() as isize);
        Some(Self { walk: Walk::new(axes)?, starts, element: dtype.size() })
    }

    /// The selection into a dense array.
    pub fn gather(from: &Strided, dtype: DType) -> Option<Self> {
        Self::new(from, &Strided::whole(&from.dims), dtype)
    }

    /// A dense array into the selection.
    pub fn scatter(to: &Strided, dtype: DType) -> Option<Self> {
        Self::new(&Strided::whole(&to.dims), to, dtype)
    }

    /// # Safety
    /// Each selection must lie within its array, and they must not overlap.
    pub unsafe fn run(&self, gpu: &Gpu, from: *const u8, to: *mut u8) -> Result<()> {
        let (from, to) = (from.wrapping_offset(self.starts[0]), to.wrapping_offset(self.starts[1]));
        let (mut walk, mut word) = (self.walk, self.element);
        if walk.count() == 0 {
            return Ok(());
        }
        if walk.rank <= 1 && walk.has_rows() {
            // SAFETY: the caller's promise.
            return unsafe { gpu.copy(from, to, walk.count() * word) };
        }
        let can_double = |walk: &Walk, word: usize| {
            let steps_are_even =
                walk.steps.iter().flat_map(|steps| &steps[1..]).all(|step| step % 2 == 0);
            walk.has_rows()
                && steps_are_even
                && walk.dims[0].is_multiple_of(2)
                && (from.addr() | to.addr()).is_multiple_of(2 * word)
        };
        while word < 16 && can_double(&walk, word) {
            walk.steps.iter_mut().flat_map(|steps| &mut steps[1..]).for_each(|step| *step /= 2);
            (walk.dims[0], word) = (walk.dims[0] / 2, 2 * word);
        }
        let name = ["copy_1", "copy_2", "copy_4", "copy_8", "copy_16"][word.ilog2() as usize];
        // SAFETY: the caller's promise, and both are aligned for the word.
        unsafe {
            MODULE.launch(
                gpu,
                name,
                Grid::covering(walk.count()),
                &[&from, &to, &walk, &walk.count()],
            )
        }
    }
}
