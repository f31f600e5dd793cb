//! The memory of arrays. Large blocks of the host are kept for reuse, because fresh pages cost
//! more than most kernels.

mod lent;
mod segment;

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind, Object, Result, error};
pub(super) use segment::Segment;

use self::lent::Lent;
use crate::gpu;
use crate::profiler::Charge;

const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;
/// Smaller blocks come from the system's allocator.
const SMALLEST_POOLED: usize = 32 << 10;
const LARGEST_POOLED: usize = 256 << 20;
/// Idle and used blocks together stay below one and a half times the peak in use, plus this.
const SLACK: usize = 16 << 20;

/// Idle blocks by size. It is only ever tried, never waited for, so `fork` cannot leave it stuck.
static IDLE: Mutex<Idle> = Mutex::new(Idle { blocks: BTreeMap::new(), bytes: 0 });
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Idle {
    blocks: BTreeMap<usize, Vec<Pages>>,
    bytes: usize,
}

impl Idle {
    /// The smallest block of at least `size`, if it is at most twice that. The stages of a
    /// convolutional network halve their values, and so share their blocks.
    fn take(&mut self, size: usize) -> Option<Pages> {
        let (&found, blocks) = self.blocks.range_mut(size..=size.saturating_mul(2)).next()?;
        let pages = blocks.pop();
        if blocks.is_empty() {
            self.blocks.remove(&found);
        }
        self.bytes -= found;
        pages
    }

    fn shrink_to(&mut self, limit: usize) {
        while self.bytes > limit
            && let Some((&largest, _)) = self.blocks.last_key_value()
        {
            self.take(largest);
        }
    }
}

/// A mapping. A new one is zero, and takes no memory, until it is touched.
struct Pages {
    start: NonNull<u8>,
    size: usize,
    is_new: bool,
}

// SAFETY: it owns its mapping, and hands out only a raw pointer.
unsafe impl Send for Pages {}

impl Pages {
    fn map(size: usize) -> Option<Self> {
        let map = |size| Self::map_file(size, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1);
        if size < HUGE_PAGE {
            return map(size);
        }
        // Huge pages spare most faults and misses of the TLB, but must be aligned.
        let roomy = std::mem::ManuallyDrop::new(map(size.checked_add(HUGE_PAGE)?)?);
        let skipped = roomy.start.addr().get().wrapping_neg() % HUGE_PAGE;
        // SAFETY: the three parts make up the new mapping, and advice changes no contents.
        unsafe {
            let start = roomy.start.add(skipped);
            drop(Self { start: roomy.start, size: skipped, is_new: true });
            drop(Self { start: start.add(size), size: HUGE_PAGE - skipped, is_new: true });
            libc::madvise(start.as_ptr().cast(), size, libc::MADV_HUGEPAGE);
            Some(Self { start, size, is_new: true })
        }
    }

    fn map_file(size: usize, kind: libc::c_int, file: RawFd) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, access, kind, file, 0) };
        (start != libc::MAP_FAILED).then_some(())?;
        Some(Self { start: NonNull::new(start.cast())?, size, is_new: true })
    }

    fn obtain(size: usize) -> Option<Self> {
        let mut idle = IDLE.try_lock();
        let reused = idle.as_mut().and_then(|idle| idle.take(size));
        let pages = reused.or_else(|| Self::map(size)).or_else(|| {
            idle.as_mut()?.shrink_to(0);
            Self::map(size)
        })?;
        let in_use = IN_USE.fetch_add(pages.size, Relaxed) + pages.size;
        let peak = PEAK.fetch_max(in_use, Relaxed).max(in_use);
        if let Some(idle) = &mut idle {
            idle.shrink_to(peak + peak / 2 + SLACK - in_use);
        }
        Some(pages)
    }

    fn give_back(mut self) {
        self.is_new = false;
        IN_USE.fetch_sub(self.size, Relaxed);
        if self.size <= LARGEST_POOLED
            && let Some(mut idle) = IDLE.try_lock()
        {
            idle.bytes += self.size;
            idle.blocks.entry(self.size).or_default().push(self);
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map_file` made, and nothing points into it any more.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// Returns the idle blocks to the system.
pub fn release_idle_memory() {
    if let Some(mut idle) = IDLE.try_lock() {
        idle.shrink_to(0);
        PEAK.store(IN_USE.load(Relaxed), Relaxed);
    }
}

/// Initialised bytes with arbitrary values, aligned for any element.
pub(crate) struct Memory {
    start: NonNull<u8>,
    source: Source,
    _charge: Option<Charge>,
}

enum Source {
    Heap(Layout),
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

    pub(super) fn shared(segment: Segment) -> Self {
        Self::new(segment.pages.start, Source::Shared(segment))
    }

    pub(super) fn foreign(start: NonNull<u8>, owner: Box<dyn Send + Sync>) -> Self {
        Self::new(start, Source::Foreign { _owner: owner })
    }

    /// Whether it came straight from the system, and so started as untouched zeros.
    pub(super) fn is_new(&self) -> bool {
        matches!(self.source, Source::Pool(Some(Pages { is_new: true, .. })))
    }

    /// Whether another library or process can write it.
    pub(super) fn is_shared(&self) -> bool {
        matches!(self.source, Source::Shared(_) | Source::Foreign { .. })
    }

    /// The file that other processes can map, if it is shared.
    pub(super) fn descriptor(&self) -> Option<RawFd> {
        match &self.source {
            Source::Shared(segment) => Some(segment.descriptor()),
            _ => None,
        }
    }

    pub fn allocate(bytes: usize) -> Result<Self> {
        Self::try_allocate(bytes)
            .ok_or_else(|| error!("out of memory: cannot allocate {bytes} bytes"))
    }

    fn try_allocate(bytes: usize) -> Option<Self> {
        if bytes >= SMALLEST_POOLED {
            let pages = Pages::obtain(bytes.checked_next_multiple_of(PAGE)?)?;
            return Some(Self::new(pages.start, Source::Pool(Some(pages))));
        }
        // Aligning to a cache line is slower, and only pays for arrays that span several.
        let layout =
            Layout::from_size_align(bytes.max(1), if bytes < 1024 { 8 } else { 64 }).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        Some(Self::new(start, Source::Heap(layout)))
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &mut self.source {
            // SAFETY: `try_allocate` got this pointer for this layout.
            Source::Heap(layout) => unsafe { dealloc(self.start.as_ptr(), *layout) },
            Source::Pool(pages) => pages.take().into_iter().for_each(Pages::give_back),
            Source::Shared(_) | Source::Backend(_) | Source::Foreign { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_blocks_are_reused_only_if_they_nearly_fit() {
        let mut idle = Idle { blocks: BTreeMap::new(), bytes: 30 * PAGE };
        idle.blocks.insert(30 * PAGE, vec![Pages::map(30 * PAGE).unwrap()]);
        assert!(idle.take(31 * PAGE).is_none());
        assert!(idle.take(10 * PAGE).is_none());
        assert_eq!(idle.take(20 * PAGE).map(|pages| pages.size), Some(30 * PAGE));
        assert_eq!(idle.bytes, 0);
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
