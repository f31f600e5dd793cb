//! Sums that many threads add to, in no fixed order.

use remx_sdk::gpu::Grid;
use remx_sdk::{DType, Result};

use super::wide;
use crate::device::{Buffer, Gpu, Module};

/// What the source of a kernel that adds must start with.
pub const TOTALS: &str = include_str!("totals.cu");

/// Fills an array with what `add` adds to zeros of the wide type.
///
/// # Safety
/// The array must have `count` elements, and the module start with [`TOTALS`] for their type.
pub unsafe fn accumulate(
    gpu: &'static Gpu,
    module: &Module,
    (out, count, dtype): (*mut u8, usize, DType),
    add: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<()> {
    let bytes = count * wide(dtype).size();
    let wider = (wide(dtype) != dtype).then(|| Buffer::new(gpu, bytes)).transpose()?;
    let totals = wider.as_ref().map_or(out, Buffer::data);
    // SAFETY: the caller's promise, and the totals have an element for each of the array's.
    unsafe {
        gpu.zero(totals, bytes)?;
        add(totals)?;
        match wider {
            Some(_) => {
                module.launch(gpu, "narrow", Grid::covering(count), &[&totals, &out, &count])
            }
            None => Ok(()),
        }
    }
}
