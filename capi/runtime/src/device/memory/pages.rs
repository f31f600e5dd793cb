//! Memory that is mapped from the system.

use std::os::fd::RawFd;
use std::ptr::NonNull;

pub(super) const PAGE: usize = 4096;
const HUGE_PAGE: usize = 2 << 20;

/// A mapping. A new one is zero, and takes no memory, until it is touched.
pub(super) struct Pages {
    pub start: NonNull<u8>,
    pub size: usize,
    pub is_new: bool,
}

// SAFETY: it owns its mapping, and hands out only a raw pointer.
unsafe impl Send for Pages {}

impl Pages {
    pub fn map(size: usize) -> Option<Self> {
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

    pub fn map_file(size: usize, kind: libc::c_int, file: RawFd) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, access, kind, file, 0) };
        (start != libc::MAP_FAILED).then_some(())?;
        Some(Self { start: NonNull::new(start.cast())?, size, is_new: true })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map_file` made, and nothing points into it any more.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.size) };
    }
}
