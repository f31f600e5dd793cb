//! What has been derived from an array's contents, and is dropped when they change.

use std::any::Any;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use super::Array;

/// The most values that one storage keeps.
const MOST_KEPT: usize = 8;

thread_local!(static KEEPS_NOTHING: Cell<bool> = const { Cell::new(false) });

/// Until the result is dropped, what this thread derives lasts only for its kernel.
pub(crate) fn keep_nothing_derived() -> impl Drop {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            KEEPS_NOTHING.set(self.0);
        }
    }
    Restore(KEEPS_NOTHING.replace(true))
}

struct Entry {
    /// The view's offset and bytes.
    range: [usize; 2],
    key: Box<[u8]>,
    value: Arc<dyn Any + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct Derived {
    /// Counts the times that the storage has been taken for writing.
    version: AtomicU64,
    has_entries: AtomicBool,
    /// Locked only while `fork` is held off.
    entries: Mutex<Vec<Entry>>,
}

impl Derived {
    /// The caller has taken the storage for writing.
    #[inline]
    pub fn outdate(&self) {
        self.version.fetch_add(1, Release);
        if self.has_entries.load(Relaxed) {
            self.clear();
        }
    }

    pub(super) fn clear(&self) {
        let _running = crate::base::fork::hold_off();
        self.has_entries.store(false, Relaxed);
        let entries = std::mem::take(&mut *self.entries.lock());
        drop(entries);
    }
}

impl Array {
    /// It changes whenever the contents may have. None if they can change unseen.
    pub(crate) fn version(&self) -> Option<u64> {
        (!self.is_exposed()).then(|| self.storage.derived.version.load(Acquire))
    }

    /// For an array that is held for writing: whether it is still as the system mapped it.
    pub(crate) fn is_untouched(&self) -> bool {
        self.storage.memory.is_new() && self.version() == Some(1)
    }

    pub(crate) fn derived<T: Any + Send + Sync>(&self, key: &[u8]) -> Option<Arc<T>> {
        self.version()?;
        let _running = crate::base::fork::hold_off();
        let entries = self.storage.derived.entries.lock();
        let entry = entries.iter().find(|entry| self.is_origin(entry, key))?;
        entry.value.clone().downcast().ok()
    }

    /// The caller must have held the array since it read it, or check its version at each use.
    pub(crate) fn keep_derived(&self, key: &[u8], value: Arc<dyn Any + Send + Sync>) {
        if self.version().is_none() || KEEPS_NOTHING.get() {
            return;
        }
        let _running = crate::base::fork::hold_off();
        let mut entries = self.storage.derived.entries.lock();
        entries.retain(|entry| !self.is_origin(entry, key));
        entries.truncate(MOST_KEPT - 1);
        entries.insert(0, Entry { range: [self.offset, self.bytes()], key: key.into(), value });
        self.storage.derived.has_entries.store(true, Relaxed);
    }

    fn is_origin(&self, entry: &Entry, key: &[u8]) -> bool {
        entry.range == [self.offset, self.bytes()] && *entry.key == *key
    }
}

#[cfg(test)]
mod tests {
    use remx_abi::{DType, Device, Spec};

    use super::*;

    #[test]
    fn a_value_lasts_until_any_view_is_written_or_exposed() {
        let array = Array::zeros(&Spec::new(&[4], DType::U8), Device::CPU).unwrap();
        let (front, back) = (array.view(0, &[2]).unwrap(), array.view(2, &[2]).unwrap());
        front.keep_derived(b"key", Arc::new(7));
        front.read(|_| ()).unwrap();
        assert_eq!(front.derived::<i32>(b"key").as_deref(), Some(&7));
        assert_eq!((front.derived::<i32>(b"other"), back.derived::<i32>(b"key")), (None, None));
        back.write(|_| ());
        assert_eq!(front.derived::<i32>(b"key"), None);
        back.expose();
        front.keep_derived(b"key", Arc::new(7));
        assert_eq!(front.derived::<i32>(b"key"), None);
    }
}
