//! Who may write an array's memory.
//!
//! - The runtime overwrites, unasked, only memory that [is spare](Array::is_spare).
//! - Any other write is one that the program has asked for. It first lets each
//!   [snapshot](super::Snapshot) move away.
//! - Memory is *exposed* if it is borrowed or shared, or once its address has been handed out. Then it
//!   can change unseen, and other storages may lie in it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use remx_abi::Result;

use super::Array;

/// The [alias class](Array::alias_class) of all exposed memory. No storage has this address.
const EXPOSED: usize = 0;

impl Array {
    /// Whether the runtime allocated it, and no other handle, view, tape, monitor or library can reach it.
    pub(crate) fn is_spare(&self) -> bool {
        self.is_sole_owner() && !self.is_exposed() && Arc::weak_count(&self.storage) == 0
    }

    /// For an array that has been given away, along with any address of it.
    pub(super) fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.storage) == 1 && !self.storage.memory.is_shared()
    }

    /// The same memory as a buffer for another value, if it is spare.
    pub(crate) fn reuse(&self) -> Option<Self> {
        self.is_spare().then(|| self.clone()).inspect(Self::discard_contents)
    }

    /// Itself if it is spare, or else a copy: for somebody who may write it.
    pub(crate) fn into_private(self) -> Result<Self> {
        if self.is_spare() { Ok(self) } else { self.duplicate_on(self.result_device()) }
    }

    /// As [`Array::data`], for somebody who may keep the address and write through it.
    pub fn expose(&self) -> *mut u8 {
        self.storage.is_exposed.store(true, Release);
        self.storage.failure.note_contents();
        self.storage.derived.clear();
        self.preserve_snapshots();
        self.data()
    }

    /// As [`Array::data`], for a kernel that is done with the address before the array is next used.
    pub(crate) fn lend_address(&self, writes: bool) -> *mut u8 {
        if writes {
            self.storage.failure.note_contents();
            self.storage.derived.outdate();
            self.preserve_snapshots();
        }
        self.data()
    }

    #[inline]
    pub(crate) fn is_exposed(&self) -> bool {
        self.storage.is_exposed.load(Acquire)
    }

    /// Equal for any two arrays that may overlap.
    pub(crate) fn alias_class(&self) -> usize {
        if self.is_exposed() { EXPOSED } else { self.storage_id() }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        if self.is_sparse() || other.is_sparse() {
            return self.storage_id() == other.storage_id();
        }
        // One segment may be mapped at two addresses.
        let segment = self.storage.memory.segment_id();
        let [own, others] = match segment.is_some() && segment == other.storage.memory.segment_id()
        {
            true => [self.offset, other.offset],
            false if self.alias_class() != other.alias_class() => return false,
            false => [self.data().addr(), other.data().addr()],
        };
        own.max(others) < (own + self.bytes()).min(others + other.bytes())
    }
}

#[cfg(test)]
mod tests {
    use remx_abi::{DType, Device, Spec};

    use super::super::foreign;
    use super::*;

    #[test]
    fn borrowed_and_exposed_memory_is_never_spare_and_overlaps_by_address() {
        let own = Array::zeros(&Spec::new(&[4], DType::U8), Device::CPU).unwrap();
        assert!(own.is_spare() && !own.clone().is_spare());
        let start = own.expose();
        assert!(!own.is_spare());
        let import = |skipped| {
            // SAFETY: `own` outlives these views of its bytes.
            unsafe {
                foreign::borrow(start.add(skipped), &[2], DType::U8, Device::CPU, || Box::new(()))
            }
        };
        let [front, middle, back] = [0, 1, 2].map(|skipped| import(skipped).unwrap());
        assert!(!front.is_spare());
        assert!(front.overlaps(&middle) && back.overlaps(&own) && !front.overlaps(&back));
    }
}
