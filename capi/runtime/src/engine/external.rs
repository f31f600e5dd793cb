//! Work from outside the library that the engine orders with its own: `MXEnginePushAsync`, and
//! what plugins do in the background.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use remx_abi::{Error, Result, error};

use crate::array::holder::Lends;
use crate::array::{self, Array, Claims, DeferredError, backlog, mark_written, raise};
use crate::base::{self, fork};

#[derive(Default)]
struct Progress {
    /// Once it is over, whether it failed.
    outcome: Mutex<Option<Option<Arc<DeferredError>>>>,
    over: Condvar,
}

impl Progress {
    fn wait(&self) -> Option<Arc<DeferredError>> {
        let mut outcome = self.outcome.lock();
        self.over.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.clone().flatten()
    }
}

thread_local! {
    /// What this thread has pushed since it last waited for everything, with its process.
    static PUSHED: RefCell<Vec<(u32, Arc<Progress>)>> = const { RefCell::new(Vec::new()) };
}

/// The arrays of all work that has not been completed.
static UNFINISHED: base::Mutex<BTreeMap<usize, Operands>> = base::Mutex::new(BTreeMap::new());

struct Operands {
    /// One for each storage, and whether it is written.
    held: Vec<(Array, bool)>,
    written: Vec<Array>,
}

impl Operands {
    /// Call once.
    fn release(&self, failure: Option<&Arc<DeferredError>>) {
        let _running = fork::hold_off();
        // SAFETY: `push` took these locks and forgot their guards.
        unsafe {
            for array in &self.written {
                failure.map_or_else(|| _ = mark_written(array), |failure| failure.attach_to(array));
            }
            self.held.iter().for_each(|(array, written)| array::release(array, *written));
        }
    }
}

/// A forked child has none of the threads that would complete its parent's work.
pub(super) fn abandon_unfinished() {
    let unfinished = std::mem::take(&mut *UNFINISHED.lock());
    for operands in unfinished.values() {
        operands.release(None);
        for array in &operands.written {
            let error = error!("the process was forked while pushed work was writing the array");
            // SAFETY: this is the only thread. It is marked as written, so shared memory stays.
            unsafe { DeferredError::new(error).attach_to(array) };
        }
    }
    // Freeing an array can call a frontend, which is not ready for that.
    std::mem::forget(unfinished);
}

/// Holds some arrays until it is completed, on any thread.
pub struct Pending {
    progress: Arc<Progress>,
}

impl Pending {
    fn key(&self) -> usize {
        Arc::as_ptr(&self.progress).addr()
    }

    pub fn complete(self, error: Option<Error>) {
        self.complete_with_cleanup(error, || ());
    }

    /// `clean_up` may use the arrays, and is over before a wait for this work ends.
    pub fn complete_with_cleanup(self, error: Option<Error>, clean_up: impl FnOnce()) {
        self.finish(error.map(DeferredError::new), clean_up);
    }

    fn finish(self, failure: Option<Arc<DeferredError>>, clean_up: impl FnOnce()) {
        let release = |operands: &Operands| operands.release(failure.as_ref());
        // `fork` waits for the list, so a child finds the work either listed or over.
        let operands = UNFINISHED.lock().remove(&self.key()).inspect(release);
        drop(operands);
        clean_up();
        *self.progress.outcome.lock() = Some(failure);
        self.progress.over.notify_all();
    }
}

/// Waits for the arrays, and calls `start`, unless an array that it reads has failed. Other work
/// on them waits until it completes; with `wait`, so does this call. `start` itself may use them.
pub fn push(read: &[Array], written: &[Array], wait: bool, start: impl FnOnce(Pending)) {
    let operands =
        read.iter().map(|array| (array, false)).chain(written.iter().map(|array| (array, true)));
    let claims = Claims::new(operands);
    let progress = Arc::<Progress>::default();
    let (pending, mut held) = (Pending { progress: progress.clone() }, claims.hold());
    let operands = Operands { held: held.keep_locks(), written: written.to_vec() };
    UNFINISHED.lock().insert(pending.key(), operands);
    drop(held);
    match read.iter().find_map(DeferredError::of) {
        Some(failure) => pending.finish(Some(failure), || ()),
        None => claims.enclose(Lends::Everything, || start(pending)),
    }
    if wait {
        progress.wait();
    }
    PUSHED.with_borrow_mut(|pushed| {
        if pushed.len() == pushed.capacity() {
            pushed.retain(|(_, earlier)| !matches!(*earlier.outcome.lock(), Some(None)));
        }
        pushed.push((std::process::id(), progress));
    });
}

/// As [`push`], for a caller that goes on by itself. It gets the error of an array that it reads.
pub(crate) fn hold(read: &[Array], written: &[Array]) -> Result<Pending> {
    loop {
        let mut started = None;
        push(read, written, false, |pending| started = Some(pending));
        match started {
            Some(pending) => return Ok(pending),
            // Another thread may have raised it in between.
            None => read.iter().try_for_each(|array| raise(array.storage()))?,
        }
    }
}

/// Raises the first of the calling thread's unseen errors, and clears them all. Only GPUs, the backlog
/// and what it has pushed can still be running: a CPU kernel runs when it is called.
pub fn wait_all() -> Result<()> {
    backlog::wait_for_all();
    // A forked child has none of the threads that would complete its parent's work.
    let own = PUSHED.take().into_iter().filter(|(process, _)| *process == std::process::id());
    let pushed = own.filter_map(|(_, progress)| progress.wait()).collect();
    let on_gpus = crate::device::gpu::synchronize_all();
    array::raise_unseen(pushed).and(on_gpus)
}
