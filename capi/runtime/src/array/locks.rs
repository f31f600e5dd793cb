//! Takes the storages of one call in a fixed order, so that threads cannot deadlock.

use std::mem::forget;
use std::time::Duration;

use remx_abi::Error;
use smallvec::SmallVec;

use super::{Array, backlog, holder};
use crate::base::fork;

/// The storages that a call uses.
pub(crate) struct Claims<'a> {
    /// One for each storage, by address, and whether it is written.
    pub(super) claims: SmallVec<[(&'a Array, bool); 4]>,
    /// Whether memory that is written may be used twice.
    pub may_overlap: bool,
}

/// The storages whose locks it has, and whether for writing. `fork` waits until they are free.
pub(crate) struct Held<'a> {
    taken: SmallVec<[(&'a Array, bool); 4]>,
    _running: fork::Running,
}

impl Held<'_> {
    /// Gives up the duty to release the locks, and returns what must be given to [`release`].
    pub(crate) fn keep_locks(&mut self) -> Vec<(Array, bool)> {
        self.taken.drain(..).map(|(array, written)| (array.clone(), written)).collect()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // SAFETY: `hold` took these locks.
        self.taken.iter().for_each(|&(array, written)| unsafe { release(array, written) });
    }
}

/// How often a thread that waits for a storage looks whether a `fork` is waiting for it in turn.
const PATIENCE: Duration = Duration::from_millis(2);

enum Attempt {
    Taken,
    /// A kernel that encloses this call holds it, and lends it.
    Lent,
    /// Pushed work may hold the storage, and be unable to finish before the `fork` is over.
    YieldsToFork,
}

#[inline]
fn acquire(array: &Array, written: bool) -> Attempt {
    let lock = &array.storage().access;
    let taken = if written { lock.try_write().map(forget) } else { lock.try_read().map(forget) };
    taken.map_or_else(|| wait_for(array, written), |()| Attempt::Taken)
}

#[cold]
fn wait_for(array: &Array, written: bool) -> Attempt {
    if let Some(loan) = holder::borrow(array, written) {
        // To wait would be a deadlock. The entry point that the kernel has called reports this.
        return loan.map_or_else(|reason| Error::new(reason).unwind(), |()| Attempt::Lent);
    }
    let lock = &array.storage().access;
    let take = || match written {
        true => lock.try_write_for(PATIENCE).map(forget),
        false => lock.try_read_for(PATIENCE).map(forget),
    };
    while take().is_none() {
        if fork::waits_for_this_call() {
            return Attempt::YieldsToFork;
        }
    }
    Attempt::Taken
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
        let mut exposed = claims.iter().filter(|(array, _)| array.is_exposed());
        may_overlap |= exposed.clone().any(|&(_, written)| written) && exposed.nth(1).is_some();
        Self { claims, may_overlap }
    }

    pub fn hold(&self) -> Held<'a> {
        if backlog::is_in_use() {
            backlog::wait_for(&self.claims);
        }
        let held = loop {
            if let Some(held) = self.take_locks() {
                break held;
            }
        };
        for (array, _) in self.claims.iter().filter(|(_, written)| *written) {
            array.preserve_snapshots();
            array.storage().derived.outdate();
            array.storage().memory.wait_for_gpus();
        }
        held
    }

    #[inline(always)]
    fn take_locks(&self) -> Option<Held<'a>> {
        let mut held = Held { _running: fork::hold_off(), taken: SmallVec::new() };
        for &(array, written) in &self.claims {
            match acquire(array, written) {
                Attempt::Taken => held.taken.push((array, written)),
                Attempt::Lent => {}
                Attempt::YieldsToFork => return None,
            }
        }
        Some(held)
    }
}

/// # Safety
/// The lock must have been taken in this way, and be released once.
pub(crate) unsafe fn release(array: &Array, written: bool) {
    let lock = &array.storage().access;
    // SAFETY: the caller's promise. These locks do not belong to a thread.
    unsafe { if written { lock.force_unlock_write() } else { lock.force_unlock_read() } }
}
