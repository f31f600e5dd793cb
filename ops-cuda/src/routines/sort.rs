//! Sorts lists of keys with their indices.

use std::sync::LazyLock;

use remx_sdk::Result;
use remx_sdk::gpu::Grid;

use super::THREADS;
use crate::device::{Gpu, Module};

/// What the source of a kernel that makes or reads entries must start with.
pub const ENTRIES: &str = include_str!("entries.cu");
pub const ENTRY_BYTES: usize = 16;

static MODULE: LazyLock<&Module> =
    LazyLock::new(|| Module::shared([ENTRIES, include_str!("sort.cu")].concat()));

/// # Safety
/// There must be `count` lists of `padded` entries, and that must be a power of two.
pub unsafe fn sort(gpu: &Gpu, entries: *mut u8, count: usize, padded: usize) -> Result<()> {
    let (pairs, near) = (count * padded / 2, padded.min(2 * THREADS));
    // SAFETY: the caller's promise.
    let merge = |kernel, first: usize, second: usize| unsafe {
        MODULE.launch(
            gpu,
            kernel,
            Grid::covering(pairs),
            &[&entries, &pairs, &padded, &first, &second],
        )
    };
    merge("merge_near", 2, near)?;
    for log in near.ilog2() + 1..=padded.ilog2() {
        (THREADS.ilog2() + 1..log)
            .rev()
            .try_for_each(|gap| merge("merge_far", 1 << log, 1 << gap))?;
        merge("merge_near", 1 << log, 1 << log)?;
    }
    Ok(())
}
