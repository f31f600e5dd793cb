//! Work from outside the library that the engine orders with its own: `MXEnginePushAsync`, and
//! what plugins do in the background.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use remx_abi::{Error, Result};

use super::locks::{self, Claims};
use super::{Failure, mark_written, raise};
use crate::array::Array;

#[derive(Default)]
struct Progress {
    /// Once it is over, whether it failed.
    outcome: Mutex<Option<Option<Arc<Failure>>>>,
    over: Condvar,
}

impl Progress {
    fn wait(&self) -> Option<Arc<Failure>> {
        let mut outcome = self.outcome.lock();
        self.over.wait_while(&mut outcome, |outcome| outcome.is_none());
        outcome.clone().flatten()
    }
}

thread_local! {
    /// What this thread has pushed since it last waited for everything, with its process.
    static PUSHED: RefCell<Vec<(u32, Arc<Progress>)>> = const { RefCell::new(Vec::new()) };
}

/// Holds some arrays until it is completed, on any thread.
pub struct Pending {
    /// One for each storage, and whether it is written.
    held: Vec<(Array, bool)>,
    written: Vec<Array>,
    progress: Arc<Progress>,
}

impl Pending {
    pub fn complete(self, error: Option<Error>) {
        self.complete_with_cleanup(error, || ());
    }

    /// `clean_up` may use the arrays, and is over before a wait for this work ends.
    pub fn complete_with_cleanup(self, error: Option<Error>, clean_up: impl FnOnce()) {
        self.finish(error.map(Failure::new), clean_up);
    }

    fn finish(self, failure: Option<Arc<Failure>>, clean_up: impl FnOnce()) {
        for array in &self.written {
            failure.as_ref().map_or_else(|| mark_written(array), |failure| failure.spoil(array));
        }
        // SAFETY: `push` took these and forgot their guards, and `self` is used up.
        self.held.iter().for_each(|(array, written)| unsafe { locks::release(array, *written) });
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
    let pending = Pending {
        held: claims.hold_until_released(),
        written: written.to_vec(),
        progress: progress.clone(),
    };
    match read.iter().find_map(Failure::of) {
        Some(failure) => pending.finish(Some(failure), || ()),
        None => claims.lend_to_this_thread(|| start(pending)),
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

/// Waits for what this thread has pushed, and returns the failures. A forked child has none of the
/// threads that would complete its parent's work.
pub(super) fn wait_for_pushed() -> Vec<Arc<Failure>> {
    let own = PUSHED.take().into_iter().filter(|(process, _)| *process == std::process::id());
    own.filter_map(|(_, progress)| progress.wait()).collect()
}
