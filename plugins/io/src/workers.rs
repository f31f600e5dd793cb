//! Spreads the examples of one batch over threads.
//!
//! They are not the host's, since a batch is made while the model's kernels run, and takes far
//! longer than one of those. They end with the batch, so a fork leaves nothing to repair.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use remx_sdk::{Error, Result};

pub fn without_panic<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|cause| Err(Error::from_panic(&*cause)))
}

/// `wanted`, or fewer if the process may not use that many cores.
pub fn at_most(wanted: usize) -> usize {
    wanted.min(std::thread::available_parallelism().map_or(1, usize::from))
}

/// Calls `body` with each task. The error is that of the first task that fails.
pub fn try_each<T>(
    threads: usize,
    tasks: impl ExactSizeIterator<Item = T> + Send,
    body: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let threads = threads.min(tasks.len());
    let (tasks, failures) = (Mutex::new(tasks.enumerate()), Mutex::new(Vec::new()));
    let next = || tasks.lock().ok()?.next();
    run(threads, &|| {
        while let Some((index, task)) = next() {
            if let Err(error) = body(task) {
                return failures
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push((index, error));
            }
        }
    });
    let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
    failures.into_iter().min_by_key(|(index, _)| *index).map_or(Ok(()), |(_, error)| Err(error))
}

fn run(threads: usize, work: &(dyn Fn() + Sync)) {
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If the system refuses a thread, the others do its share.
            let _ =
                std::thread::Builder::new().name("remx-loader".into()).spawn_scoped(scope, work);
        }
        work();
    });
}
