//! The memory of arrays.

mod lent;
mod pages;
mod pool;
mod segment;

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

pub use pool::release_idle_memory;
pub(crate) use pool::{forget_parents_pool, keep_fewer_idle_blocks};
use remx_abi::{Device, DeviceKind, Object, Result, error};
pub(crate) use segment::Segment;

use self::lent::Lent;
use self::pages::{PAGE, Pages};
use crate::device::gpu;
use crate::profiler::Charge;

/// Of every block that the runtime allocates. Other libraries' kernels use aligned vector loads.
const ALIGNMENT: usize = 64;
/// Smaller blocks come from the system's allocator.
const SMALLEST_POOLED: usize = 32 << 10;
/// About what an array takes from the heap besides its elements.
const BOOKKEEPING: usize = 256;

/// Initialised bytes with arbitrary values.
pub(crate) struct Memory {
    start: NonNull<u8>,
    source: Source,
    _charge: Option<Charge>,
}

enum Source {
    /// It starts in this block, at the first aligned address.
    Heap(NonNull<u8>, Layout),
    Pool(Option<Pages>),
    Shared(Segment),
    /// On a GPU, or pinned.
    Backend(Box<Lent>),
    /// Another library's, which gets it back when this is dropped.
    Foreign {
        _owner: Box<dyn Send + Sync>,
    },
}

// SAFETY: it owns its bytes, and `Storage` orders all access to them.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    fn new(start: NonNull<u8>, source: Source) -> Self {
        Self { start, source, _charge: None }
    }

    pub fn for_device(bytes: usize, device: Device) -> Result<Self> {
        let mut memory = match device.kind {
            DeviceKind::CPU_SHARED => Self::shared(Segment::create(bytes)?),
            DeviceKind::GPU => {
                Self::lent(gpu::open(device.id)?.allocate()(bytes, device).into_result()?)?
            }
            DeviceKind::CPU_PINNED => {
                gpu::allocate_pinned(bytes).map_or_else(|| Self::allocate(bytes), Self::lent)?
            }
            _ => Self::allocate(bytes)?,
        };
        memory._charge = Charge::new(bytes, device);
        Ok(memory)
    }

    fn lent(block: remx_abi::Block) -> Result<Self> {
        let start = NonNull::new(block.data).ok_or_else(|| error!("the backend gave no memory"))?;
        Ok(Self::new(start, Source::Backend(Box::new(Lent::new(block.owner)))))
    }

    /// For host memory: whether a GPU reads it while the caller goes on.
    pub fn is_pinned(&self) -> bool {
        matches!(self.source, Source::Backend(_))
    }

    /// Notes that a GPU reads it until an event.
    pub fn read_until(&self, gpu: i32, event: Object) {
        if let Source::Backend(lent) = &self.source {
            lent.read_until(gpu, event);
        }
    }

    /// Call before writing it.
    #[inline]
    pub fn wait_for_gpus(&self) {
        if let Source::Backend(lent) = &self.source {
            lent.wait_for_readers();
        }
    }

    pub(crate) fn shared(segment: Segment) -> Self {
        Self::new(segment.mapping.start(), Source::Shared(segment))
    }

    pub(crate) fn foreign(start: NonNull<u8>, owner: Box<dyn Send + Sync>) -> Self {
        Self::new(start, Source::Foreign { _owner: owner })
    }

    /// Whether it came straight from the system, and so started as untouched zeros.
    pub(crate) fn is_new(&self) -> bool {
        matches!(self.source, Source::Pool(Some(Pages { is_new: true, .. })))
    }

    /// Whether another library or process can write it.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.source, Source::Shared(_) | Source::Foreign { .. })
    }

    /// Whether it starts with contents, which another library or process has written.
    pub(crate) fn is_filled(&self) -> bool {
        match &self.source {
            Source::Shared(segment) => segment.is_adopted,
            source => matches!(source, Source::Foreign { .. }),
        }
    }

    pub(crate) fn segment(&self) -> Option<&Segment> {
        match &self.source {
            Source::Shared(segment) => Some(segment),
            _ => None,
        }
    }

    /// Equal for all mappings of one shared segment.
    pub(crate) fn segment_id(&self) -> Option<[u64; 2]> {
        self.segment().map(|segment| segment.id)
    }

    pub fn allocate(bytes: usize) -> Result<Self> {
        Self::try_allocate(bytes)
            .ok_or_else(|| error!("out of memory: cannot allocate {bytes} bytes"))
    }

    fn try_allocate(bytes: usize) -> Option<Self> {
        if bytes >= SMALLEST_POOLED {
            let pages = pool::obtain(bytes.checked_next_multiple_of(PAGE)?)?;
            return Some(Self::new(pages.mapping.start(), Source::Pool(Some(pages))));
        }
        // Asking the allocator for the alignment is slower than a few bytes more.
        let layout = Layout::array::<u8>(bytes + ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        let block = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        // SAFETY: the block has room for any padding.
        let start = unsafe { block.add(block.addr().get().wrapping_neg() % ALIGNMENT) };
        Some(Self::new(start, Source::Heap(block, layout)))
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &mut self.source {
            Source::Heap(block, layout) => {
                // SAFETY: `try_allocate` got this pointer for this layout.
                unsafe { dealloc(block.as_ptr(), *layout) };
                pool::note_freed_to_heap(layout.size() + BOOKKEEPING);
            }
            Source::Pool(pages) => pages.take().into_iter().for_each(pool::give_back),
            Source::Shared(_) | Source::Backend(_) | Source::Foreign { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_of_every_size_are_aligned() {
        let blocks = [0, 1, 24, 100, 1000, 1 << 20].map(|bytes| Memory::allocate(bytes).unwrap());
        assert!(blocks.iter().all(|block| block.start().addr().is_multiple_of(64)));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for bytes in [1 << 60, usize::MAX] {
            assert!(
                Memory::allocate(bytes)
                    .is_err_and(|error| error.message().contains("out of memory"))
            );
        }
    }
}
