//! Takes the storages of one call in a fixed order, so that threads cannot deadlock.

use std::cell::RefCell;
use std::mem::forget;

use smallvec::SmallVec;

use super::fork;
use crate::array::Array;

thread_local! {
    /// The storages that are held for a pushed function which this thread is running.
    static LENT: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// The storages that a call uses.
pub(crate) struct Claims<'a> {
    /// One for each storage, by address, and whether it is written.
    claims: SmallVec<[(&'a Array, bool); 4]>,
    /// Whether a storage that is written is used twice.
    pub may_overlap: bool,
}

/// The storages whose locks it has, and whether for writing. `fork` waits until they are free.
pub(crate) struct Held<'a> {
    taken: SmallVec<[(&'a Array, bool); 4]>,
    _running: fork::Running,
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: `hold` took these locks.
        self.taken.iter().for_each(|&(array, written)| unsafe { release(array, written) });
    }
}

/// Takes a lock, unless this thread would be waiting for itself. Returns whether it did.
#[inline]
fn acquire(array: &Array, written: bool) -> bool {
    let lock = &array.storage().access;
    let is_taken =
        if written { lock.try_write().map(forget) } else { lock.try_read().map(forget) }.is_some();
    if !is_taken {
        if LENT.with_borrow(|lent| lent.contains(&array.storage_id())) {
            return false;
        }
        if written { forget(lock.write()) } else { forget(lock.read()) }
    }
    true
}

impl<'a> Claims<'a> {
    /// From each operand, and whether it is written.
    pub fn new(operands: impl IntoIterator<Item = (&'a Array, bool)>) -> Self {
        let mut claims: SmallVec<[_; 4]> = operands.into_iter().collect();
        claims.sort_unstable_by_key(|(array, written)| (array.storage_id(), !written));
        let mut may_overlap = false;
        claims.dedup_by(|(next, _), (first, written)| {
            let is_same = next.storage_id() == first.storage_id();
            may_overlap |= is_same && *written;
            is_same
        });
        Self { claims, may_overlap }
    }

    pub fn hold(&self) -> Held<'a> {
        let mut held = Held { _running: fork::hold_off(), taken: SmallVec::new() };
        for &(array, written) in &self.claims {
            if acquire(array, written) {
                held.taken.push((array, written));
            }
            if written {
                array.storage().derived.outdate();
                array.storage().memory.wait_for_gpus();
            }
        }
        held
    }

    /// Takes the storages, and returns what must be given to [`release`].
    pub(super) fn hold_until_released(&self) -> Vec<(Array, bool)> {
        let mut held = self.hold();
        held.taken.drain(..).map(|(array, written)| (array.clone(), written)).collect()
    }

    /// Lets `body` use the storages although they are held.
    pub(super) fn lend_to_this_thread(&self, body: impl FnOnce()) {
        let outer = LENT.with_borrow(Vec::len);
        LENT.with_borrow_mut(|lent| {
            lent.extend(self.claims.iter().map(|(array, _)| array.storage_id()))
        });
        body();
        LENT.with_borrow_mut(|lent| lent.truncate(outer));
    }
}

/// # Safety
/// The lock must have been taken in this way, and be released once.
pub(super) unsafe fn release(array: &Array, written: bool) {
    let lock = &array.storage().access;
    // SAFETY: the caller's promise. These locks do not belong to a thread.
    unsafe { if written { lock.force_unlock_write() } else { lock.force_unlock_read() } }
}
