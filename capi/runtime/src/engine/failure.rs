//! Errors of kernels. Each array that one has spoiled raises it once, when it is first read.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remx_abi::{Error, Result};

use crate::array::{Array, Storage};

pub(crate) struct Failure {
    error: Error,
    /// Some array has raised it, so `wait_all` does not.
    seen: AtomicBool,
    /// `wait_all` has raised it, so no array does.
    cleared: AtomicBool,
}

/// A storage's failure. Most never have one, and then it takes no lock.
#[derive(Default)]
pub(crate) struct Spoilage {
    is_used: AtomicBool,
    failure: Mutex<Option<Arc<Failure>>>,
}

impl Spoilage {
    #[inline]
    fn used(&self) -> Option<&Mutex<Option<Arc<Failure>>>> {
        self.is_used.load(Acquire).then_some(&self.failure)
    }
}

thread_local! {
    /// This thread's failures. One that no array holds any more concerns nobody.
    static FAILURES: RefCell<Vec<Weak<Failure>>> = const { RefCell::new(Vec::new()) };
}

impl Failure {
    pub fn new(error: Error) -> Arc<Self> {
        let failure = Arc::new(Self { error, seen: false.into(), cleared: false.into() });
        FAILURES.with_borrow_mut(|failures| {
            if failures.len() == failures.capacity() {
                failures.retain(|failure| failure.strong_count() > 0);
            }
            failures.push(Arc::downgrade(&failure));
        });
        failure
    }

    /// The failure that has spoiled an array, if it still counts.
    pub fn of(array: &Array) -> Option<Arc<Self>> {
        let slot = array.storage().failure.used()?.lock();
        slot.as_ref().filter(|failure| !failure.cleared.load(Relaxed)).cloned()
    }

    pub fn spoil(self: &Arc<Self>, array: &Array) {
        let Spoilage { is_used, failure } = &array.storage().failure;
        *failure.lock() = Some(self.clone());
        is_used.store(true, Release);
    }
}

/// Returns a storage's error, once.
pub(crate) fn raise(storage: &Storage) -> Result<()> {
    match storage.failure.used().and_then(|slot| slot.lock().take()) {
        Some(failure) if !failure.cleared.load(Relaxed) => {
            failure.seen.store(true, Relaxed);
            Err(failure.error.clone())
        }
        _ => Ok(()),
    }
}

/// New contents end an error, unless other parts of the storage keep the old ones.
pub(crate) fn mark_written(array: &Array) {
    if let Some(slot) = array.storage().failure.used().filter(|_| array.fills_storage()) {
        *slot.lock() = None;
    }
}

/// Raises the first of the calling thread's unseen errors, and clears them all. Only GPUs, and
/// what it has pushed from outside, can still be running: a CPU kernel runs when it is called.
pub fn wait_all() -> Result<()> {
    let pushed = super::external::wait_for_pushed();
    let on_gpus = crate::gpu::synchronize_all();
    let failures =
        FAILURES.take().into_iter().filter_map(|failure| failure.upgrade()).chain(pushed);
    let unseen: Vec<_> = failures
        .filter(|failure| !failure.seen.load(Relaxed) && !failure.cleared.load(Relaxed))
        .collect();
    unseen.iter().for_each(|failure| failure.cleared.store(true, Relaxed));
    unseen.first().map_or(on_gpus, |failure| Err(failure.error.clone()))
}
