//! Takes the storages of one call in a fixed order, so that threads cannot deadlock.

use parking_lot::{RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;

use super::fork;
use crate::array::Array;

/// The storages that a call uses.
pub(super) struct Claims<'a> {
    /// One for each storage, by address, and whether it is written.
    claims: SmallVec<[(&'a Array, bool); 8]>,
    /// Whether a storage that is written is used twice.
    pub may_overlap: bool,
}

/// Fields drop in order, and `fork` may go ahead only after the locks are free.
pub(super) struct Held<'a> {
    _reading: SmallVec<[RwLockReadGuard<'a, ()>; 4]>,
    _writing: SmallVec<[RwLockWriteGuard<'a, ()>; 4]>,
    _running: fork::Running,
}

impl<'a> Claims<'a> {
    /// From each operand, and whether it is written.
    pub fn new(operands: impl Iterator<Item = (&'a Array, bool)>) -> Self {
        let mut claims: SmallVec<[_; 8]> = operands.collect();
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
        let running = fork::hold_off();
        let (mut reading, mut writing) = (SmallVec::new(), SmallVec::new());
        for &(array, written) in &self.claims {
            match written {
                true => writing.push(array.storage().access.write()),
                false => reading.push(array.storage().access.read()),
            }
        }
        Held { _reading: reading, _writing: writing, _running: running }
    }
}
