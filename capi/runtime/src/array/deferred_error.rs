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

use super::{Array, Claims, Storage};

pub(crate) struct DeferredError {
    error: Error,
    /// Some array has raised it, so `wait_all` does not.
    seen: AtomicBool,
    /// `wait_all` has raised it, so no array does.
    cleared: AtomicBool,
}

/// Where a storage keeps its error. Most never have one, and then it takes no lock.
pub(crate) struct ErrorSlot {
    is_used: AtomicBool,
    /// Whether it holds something to go on from.
    has_contents: AtomicBool,
    slot: Mutex<Option<Attached>>,
}

struct Attached {
    failure: Arc<DeferredError>,
    is_lost: bool,
}

impl Attached {
    fn counts(&self) -> bool {
        !self.failure.cleared.load(Relaxed) && (self.is_lost || !self.failure.seen.load(Relaxed))
    }
}

impl ErrorSlot {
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
    fn used(&self) -> Option<&Mutex<Option<Attached>>> {
        self.is_used.load(Acquire).then_some(&self.slot)
    }

    #[inline]
    fn has_good_contents(&self) -> bool {
        let is_lost = |attached: &Attached| attached.is_lost && attached.counts();
        self.has_contents.load(Relaxed)
            && !self.used().is_some_and(|slot| slot.lock().as_ref().is_some_and(is_lost))
    }
}

thread_local! {
    /// This thread's failures. One that no array holds any more concerns nobody.
    static FAILURES: RefCell<Vec<Weak<DeferredError>>> = const { RefCell::new(Vec::new()) };
}

fn note_failure(failure: Weak<DeferredError>) {
    FAILURES.with_borrow_mut(|failures| {
        if failures.len() == failures.capacity() {
            failures.retain(|failure| failure.strong_count() > 0);
        }
        failures.push(failure);
    });
}

/// Errors on their way to the thread for which another has worked.
pub(crate) struct Failures(Vec<Weak<DeferredError>>);

impl Failures {
    /// Runs `work`, whose errors do not count as this thread's.
    pub fn of<R>(work: impl FnOnce() -> R) -> (R, Option<Self>) {
        let (earlier, result) = (FAILURES.take(), work());
        let own = FAILURES.replace(earlier);
        (result, (!own.is_empty()).then_some(Self(own)))
    }

    pub fn adopt(self) {
        self.0.into_iter().for_each(note_failure);
    }
}

impl DeferredError {
    pub fn new(error: Error) -> Arc<Self> {
        let failure = Arc::new(Self { error, seen: false.into(), cleared: false.into() });
        note_failure(Arc::downgrade(&failure));
        failure
    }

    /// An array's error, if it still counts.
    pub fn of(array: &Array) -> Option<Arc<Self>> {
        let slot = array.storage().failure.used()?.lock();
        slot.as_ref().filter(|attached| attached.counts()).map(|attached| attached.failure.clone())
    }

    /// Marks an array that a failed call should have written.
    ///
    /// # Safety
    /// The caller must hold it for writing, or have it as the output of a callback.
    pub unsafe fn attach_to(self: &Arc<Self>, array: &Array) {
        let errors = &array.storage().failure;
        let is_lost = !errors.has_good_contents();
        if is_lost {
            // SAFETY: the caller's promise. The bytes may be those of an array that is gone.
            unsafe { array.erase() };
        }
        *errors.slot.lock() = Some(Attached { failure: self.clone(), is_lost });
        errors.is_used.store(true, Release);
    }

    /// As [`DeferredError::attach_to`], for an array that the caller does not hold.
    pub fn pass_to(self: &Arc<Self>, array: &Array) {
        let _held = Claims::new([(array, true)]).hold();
        // SAFETY: it is held.
        unsafe { self.attach_to(array) };
    }

    /// A new array that is lost to this failure, even if `wait_all` has cleared it since.
    pub fn lost_array(self: &Arc<Self>, spec: &Spec, device: Device) -> Result<Array> {
        let renewed =
            || Self { error: self.error.clone(), seen: true.into(), cleared: false.into() };
        let failure = if self.cleared.load(Relaxed) { &Arc::new(renewed()) } else { self };
        let array = Array::for_spec(spec, device)?;
        // SAFETY: nothing else knows the array.
        unsafe { failure.attach_to(&array) };
        Ok(array)
    }
}

/// Returns a storage's error, once.
pub(crate) fn raise(storage: &Storage) -> Result<()> {
    match storage.failure.used().and_then(|slot| slot.lock().take()) {
        Some(attached) if attached.counts() => {
            attached.failure.seen.store(true, Relaxed);
            Err(attached.failure.error.clone())
        }
        _ => Ok(()),
    }
}

/// New contents end an error, unless other parts of the storage keep the old ones. Returns whether
/// the old ones were good.
#[inline]
pub(crate) fn mark_written(array: &Array) -> bool {
    let errors = &array.storage().failure;
    let was_good = errors.has_good_contents();
    errors.note_contents();
    if let Some(slot) = errors.used().filter(|_| array.fills_storage()) {
        *slot.lock() = None;
    }
    was_good
}

/// Raises the first of the calling thread's errors, and of `others`, that no array has raised. All of
/// those end.
pub(crate) fn raise_unseen(others: Vec<Arc<DeferredError>>) -> Result<()> {
    let own = FAILURES.take().into_iter().filter_map(|failure| failure.upgrade());
    let unseen: Vec<_> = (own.chain(others))
        .filter(|failure| !failure.seen.load(Relaxed) && !failure.cleared.load(Relaxed))
        .collect();
    unseen.iter().for_each(|failure| failure.cleared.store(true, Relaxed));
    unseen.first().map_or(Ok(()), |failure| Err(failure.error.clone()))
}
