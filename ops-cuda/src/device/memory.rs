//! A GPU's memory. Blocks are kept for reuse, because the driver's calls are slow and wait.
//!
//! All work on a block is on one stream, so the next user can have it while the last one's is queued.

use std::collections::BTreeMap;

use cudarc::driver::sys::CUresult;
use remx_sdk::{Result, bail};

use super::calls::{Status, call};
use super::libraries::Library;
use super::{Gpu, capture, driver};

const OUT_OF_MEMORY: Status = CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status;

/// Rounds up by at most an eighth, so that arrays of similar sizes share blocks.
pub(super) fn block_size(bytes: usize) -> usize {
    let step = (bytes.checked_ilog2().map_or(0, |log| 1 << log) / 8).max(512);
    bytes.max(1).next_multiple_of(step)
}

/// The addresses of blocks, by size.
#[derive(Default)]
pub(super) struct Idle(BTreeMap<usize, Vec<u64>>);

impl Idle {
    /// The smallest block of at least `size`, if it is not much larger.
    pub fn take(&mut self, size: usize) -> Option<(u64, usize)> {
        let (&found, addresses) = self.0.range_mut(size..=size.saturating_add(size / 4)).next()?;
        let address = addresses.pop()?;
        if addresses.is_empty() {
            self.0.remove(&found);
        }
        Some((address, found))
    }

    pub fn put(&mut self, address: u64, size: usize) {
        self.0.entry(size).or_default().push(address);
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (u64, usize)> + use<> {
        let blocks = std::mem::take(&mut self.0).into_iter();
        blocks
            .flat_map(|(size, addresses)| addresses.into_iter().map(move |address| (address, size)))
    }
}

pub struct Buffer {
    gpu: &'static Gpu,
    address: u64,
    size: usize,
}

impl Buffer {
    /// `gpu` must be the current one.
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let size = block_size(bytes);
        let reused = capture::with_idle(gpu, |idle| idle.take(size)).flatten();
        if let Some((address, size)) = reused.or_else(|| gpu.idle.lock().take(size)) {
            return Ok(Self { gpu, address, size });
        }
        let mut address = 0;
        // SAFETY: it only stores the address.
        let mut allocate = || unsafe { call!(Driver, driver::cuMemAlloc_v2(&mut address, size)) };
        let mut status = allocate()?;
        if status == OUT_OF_MEMORY {
            gpu.release_idle()?;
            status = allocate()?;
        }
        if status == OUT_OF_MEMORY {
            let ([free, total], id) = (gpu.memory()?, gpu.id);
            bail!(
                "out of memory on gpu({id}): cannot allocate {bytes} bytes, with {free} of {total} free"
            );
        }
        Library::Driver.check("cuMemAlloc", status).map(|()| Self { gpu, address, size })
    }

    pub fn data(&self) -> *mut u8 {
        self.address as *mut u8
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        capture::with_idle(self.gpu, |idle| idle.put(self.address, self.size))
            .unwrap_or_else(|| self.gpu.idle.lock().put(self.address, self.size));
    }
}

impl Gpu {
    /// The bytes that are free, and all of them.
    pub fn memory(&self) -> Result<[u64; 2]> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: it only stores the sizes.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok([free as u64, total as u64])
    }

    pub fn release_idle(&self) -> Result<()> {
        let mut blocks = self.idle.lock().drain();
        // SAFETY: nothing knows these blocks, and the work on them has ended after the first call.
        unsafe {
            driver!(cuStreamSynchronize(self.stream))?;
            blocks.try_for_each(|(address, _)| driver!(cuMemFree_v2(address)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_waste_at_most_an_eighth() {
        for bytes in (0..40).flat_map(|log| [1usize << log, (1 << log) + 1, 3 << log]) {
            let size = block_size(bytes);
            assert!(
                size.is_multiple_of(512) && (bytes..=bytes + (bytes / 8).max(512)).contains(&size)
            );
        }
    }

    #[test]
    fn an_idle_block_is_reused_only_if_it_nearly_fits() {
        let mut idle = Idle::default();
        idle.put(7, 1000);
        assert_eq!(
            [1001, 700, 800, 800].map(|size| idle.take(size)),
            [None, None, Some((7, 1000)), None]
        );
    }
}
