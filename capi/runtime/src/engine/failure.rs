//! Deferred errors of kernels.
//!
//! An array that a failed call should have made is *lost*: it holds zeros, and raises the error when
//! it is first read. One that had good contents keeps them, and works again once any array has
//! raised the error. So weights and optimizer states outlive a bad batch.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use remx_abi::{Device, Error, Result, Spec};

use crate::array::{Array, Storage};

pub(crate) struct Failure {
    error: Error,
    /// Some array has raised it, so `wait_all` does not.
    seen: AtomicBool,
    /// `wait_all` has raised it, so no array does.
    cleared: AtomicBool,
}

/// A storage's failure. Most never have one, and then it takes no lock.
pub(crate) struct Spoilage {
    is_used: AtomicBool,
    /// Whether it holds something to go on from.
    has_contents: AtomicBool,
    slot: Mutex<Option<Spoiled>>,
}

struct Spoiled {
    failure: Arc<Failure>,
    is_lost: bool,
}

impl Spoiled {
    fn counts(&self) -> bool {
        !self.failure.cleared.load(Relaxed) && (self.is_lost || !self.failure.seen.load(Relaxed))
    }
}

impl Spoilage {
    pub fn new(has_contents: bool) -> Self {
        Self { is_used: false.into(), has_contents: has_contents.into(), slot: None.into() }
    }

    pub fn note_contents(&self) {
        self.has_contents.store(true, Relaxed);
    }

    pub fn discard_contents(&self) {
        self.has_contents.store(false, Relaxed);
    }

    #[inline]
    fn used(&self) -> Option<&Mutex<Option<Spoiled>>> {
        self.is_used.load(Acquire).then_some(&self.slot)
    }

    #[inline]
    fn has_good_contents(&self) -> bool {
        let is_lost = |spoiled: &Spoiled| spoiled.is_lost && spoiled.counts();
        self.has_contents.load(Relaxed)
            && !self.used().is_some_and(|slot| slot.lock().as_ref().is_some_and(is_lost))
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
        slot.as_ref().filter(|spoiled| spoiled.counts()).map(|spoiled| spoiled.failure.clone())
    }

    /// Marks an array that a failed call should have written.
    ///
    /// # Safety
    /// The caller must hold it for writing, or have it as the output of a callback.
    pub unsafe fn spoil(self: &Arc<Self>, array: &Array) {
        let spoilage = &array.storage().failure;
        let is_lost = !spoilage.has_good_contents();
        if is_lost {
            // SAFETY: the caller's promise. The bytes may be those of an array that is gone.
            unsafe { array.erase() };
        }
        *spoilage.slot.lock() = Some(Spoiled { failure: self.clone(), is_lost });
        spoilage.is_used.store(true, Release);
    }

    /// A new array that is lost to this failure, even if `wait_all` has cleared it since.
    pub fn lost_array(self: &Arc<Self>, spec: &Spec, device: Device) -> Result<Array> {
        let renewed =
            || Self { error: self.error.clone(), seen: true.into(), cleared: false.into() };
        let failure = if self.cleared.load(Relaxed) { &Arc::new(renewed()) } else { self };
        let array = Array::for_spec(spec, device)?;
        // SAFETY: nothing else knows the array.
        unsafe { failure.spoil(&array) };
        Ok(array)
    }
}

/// Returns a storage's error, once.
pub(crate) fn raise(storage: &Storage) -> Result<()> {
    match storage.failure.used().and_then(|slot| slot.lock().take()) {
        Some(spoiled) if spoiled.counts() => {
            spoiled.failure.seen.store(true, Relaxed);
            Err(spoiled.failure.error.clone())
        }
        _ => Ok(()),
    }
}

/// New contents end an error, unless other parts of the storage keep the old ones. Returns whether
/// the old ones were good.
#[inline]
pub(crate) fn mark_written(array: &Array) -> bool {
    let spoilage = &array.storage().failure;
    let was_good = spoilage.has_good_contents();
    spoilage.note_contents();
    if let Some(slot) = spoilage.used().filter(|_| array.fills_storage()) {
        *slot.lock() = None;
    }
    was_good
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
