//! The blocks of the pool.

use remx_platform::memory::Mapping;

/// Sizes are rounded up to it. A system's own pages may be larger.
pub(super) const PAGE: usize = 4096;

/// A new block is zero, and takes no memory, until it is touched.
pub(super) struct Pages {
    pub mapping: Mapping,
    pub size: usize,
    pub is_new: bool,
}

impl Pages {
    pub fn map(size: usize) -> Option<Self> {
        Some(Self { mapping: Mapping::anonymous(size).ok()?, size, is_new: true })
    }
}
