//! Takes the storages of one call in a fixed order, so that threads cannot deadlock.

use std::cell::RefCell;

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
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
    claims: SmallVec<[(&'a Array, bool); 8]>,
    /// Whether a storage that is written is used twice.
    pub may_overlap: bool,
}

/// Fields drop in order, and `fork` may go ahead only after the locks are free.
pub(crate) struct Held<'a> {
    reading: SmallVec<[(&'a Array, RwLockReadGuard<'a, ()>); 4]>,
    writing: SmallVec<[(&'a Array, RwLockWriteGuard<'a, ()>); 4]>,
    _running: fork::Running,
}

/// Tries first, then waits, unless this thread would be waiting for itself.
fn acquire<G>(array: &Array, tried: Option<G>, wait: impl FnOnce() -> G) -> Option<(&Array, G)> {
    let is_lent = || LENT.with_borrow(|lent| lent.contains(&array.storage_id()));
    Some((array, tried.or_else(|| (!is_lent()).then(wait))?))
}

impl<'a> Claims<'a> {
    /// From each operand, and whether it is written.
    pub fn new(operands: impl IntoIterator<Item = (&'a Array, bool)>) -> Self {
        let mut claims: SmallVec<[_; 8]> = operands.into_iter().collect();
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
        let mut held =
            Held { _running: fork::hold_off(), reading: SmallVec::new(), writing: SmallVec::new() };
        for &(array, written) in &self.claims {
            let lock = &array.storage().access;
            match written {
                true => held.writing.extend(acquire(array, lock.try_write(), || lock.write())),
                false => held.reading.extend(acquire(array, lock.try_read(), || lock.read())),
            }
            if written {
                array.storage().derived.outdate();
            }
        }
        held
    }

    /// Takes the storages, and returns what must be given to [`release`].
    pub(super) fn hold_until_released(&self) -> Vec<(Array, bool)> {
        fn keep<G>(written: bool) -> impl Fn((&Array, G)) -> (Array, bool) {
            move |(array, guard)| {
                std::mem::forget(guard);
                (array.clone(), written)
            }
        }
        let Held { reading, writing, _running } = self.hold();
        reading.into_iter().map(keep(false)).chain(writing.into_iter().map(keep(true))).collect()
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
/// The pair must come from `hold_until_released`, and be released once.
pub(super) unsafe fn release(array: &Array, written: bool) {
    let lock = &array.storage().access;
    // SAFETY: the caller's promise. These locks do not belong to a thread.
    unsafe { if written { lock.force_unlock_write() } else { lock.force_unlock_read() } }
}
