//! Memory that is mapped from the system, and that processes share.

#[cfg_attr(unix, path = "shared_unix.rs")]
#[cfg_attr(windows, path = "shared_windows.rs")]
mod shared;

use std::fs::File;
use std::io;
use std::ptr::NonNull;

use memmap2::{MmapOptions, MmapRaw};
pub use shared::SharedFile;

/// It starts at a page, whatever size the system's pages have.
pub struct Mapping {
    whole: MmapRaw,
    skipped: usize,
}

impl Mapping {
    /// Zeros, which take no memory until they are touched.
    pub fn anonymous(size: usize) -> io::Result<Self> {
        let map = |size| MmapOptions::new().len(size).map_anon().map(MmapRaw::from);
        #[cfg(target_os = "linux")]
        if size >= HUGE_PAGE {
            // Huge pages spare most faults and misses of the TLB, but must be aligned.
            let mut whole = map(size.saturating_add(HUGE_PAGE))?;
            let skipped = whole.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
            // The spare end would count against a limit on the address space.
            // SAFETY: it shrinks in place, and nothing points into it yet.
            unsafe { whole.remap(skipped + size, memmap2::RemapOptions::new()) }?;
            let _ = whole.advise_range(memmap2::Advice::HugePage, skipped, size);
            return Ok(Self { whole, skipped });
        }
        Ok(Self { whole: map(size)?, skipped: 0 })
    }

    /// The first `size` bytes of a file, as every process sees them.
    pub fn shared(file: &File, size: usize) -> io::Result<Self> {
        Ok(Self { whole: MmapOptions::new().len(size).map_raw(file)?, skipped: 0 })
    }

    pub fn start(&self) -> NonNull<u8> {
        NonNull::new(self.whole.as_mut_ptr().wrapping_add(self.skipped)).expect("it is mapped")
    }
}

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

/// A file that ends with its last descriptor. Only Linux keeps it off the disk for certain.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn memory_file(label: &[u8]) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        let label = &label[..label.len().min(200)];
        Ok(rustix::fs::memfd_create(label, rustix::fs::MemfdFlags::CLOEXEC)?.into())
    }
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

/// glibc keeps whatever has been freed below the last block in use.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only free memory.
    unsafe {
        libc::malloc_trim(0)
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_memory_is_zero_to_its_end() {
        for size in [1, 4096, 36 << 10, (2 << 20) + 4096] {
            let mapping = Mapping::anonymous(size).unwrap();
            // SAFETY: that much is mapped.
            let bytes = unsafe { std::slice::from_raw_parts(mapping.start().as_ptr(), size) };
            assert!(bytes.as_ptr().addr().is_multiple_of(4096) && bytes.iter().all(|&it| it == 0));
        }
    }

    #[test]
    fn a_lent_file_is_the_same_memory_and_outlives_its_lender() {
        let first = SharedFile::create().unwrap();
        first.file().set_len(8).unwrap();
        let (ours, key) = (Mapping::shared(first.file(), 8).unwrap(), first.lend().unwrap());
        let map = |file: &File| Mapping::shared(file, 8);
        // SAFETY: the key has just been lent.
        let (second, theirs) =
            unsafe { SharedFile::adopt(std::process::id() as _, key, map) }.unwrap();
        // SAFETY: both have eight bytes.
        unsafe {
            ours.start().write_volatile(7);
            drop((first, ours));
            assert_eq!(theirs.start().read_volatile(), 7);
        }
        assert_eq!(second.file().metadata().unwrap().len(), 8);
    }
}
