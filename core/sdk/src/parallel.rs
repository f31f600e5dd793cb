//! Loops on the host's threads. A plugin starts no pool of its own.

use std::ffi::c_void;
use std::sync::Mutex;

use remx_abi::{Outcome, Result, Task, guard};

use crate::host::host;
use crate::scratch;

/// A task with less work than this, in simple operations, is not worth a thread.
pub const GRAIN: usize = 16 * 1024;

/// How many threads a loop can use.
pub fn thread_count() -> usize {
    host().map_or(1, |host| host.thread_count()())
}

type Body<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

fn run(tasks: usize, body: Body) -> Result<()> {
    unsafe extern "C" fn run_one(context: *const c_void, index: usize) -> Outcome<()> {
        // SAFETY: `context` is the `body` below, which outlives the loop.
        guard(|| unsafe { (*context.cast::<Body>())(index) })
    }
    let Some(host) = host().filter(|_| tasks > 1) else { return (0..tasks).try_for_each(body) };
    let task = Task { context: (&raw const body).cast(), run: run_one };
    // SAFETY: the body is `Sync`, and the host returns only when no thread runs it.
    unsafe { host.parallel_for()(tasks, task) }.into()
}

/// Calls `body` with each index below `tasks`. An error stops the loop.
pub fn try_for_each(tasks: usize, body: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    run(tasks, &body)
}

/// Calls `body` with each index below `tasks`.
pub fn for_each(tasks: usize, body: impl Fn(usize) + Sync) {
    let outcome = run(tasks, &|index| {
        body(index);
        Ok(())
    });
    outcome.unwrap_or_else(|error| error.unwind());
}

/// Calls `body` with each item, such as zipped chunks of several outputs. Each is one task.
pub fn each<I: Send>(items: impl IntoIterator<Item = I>, body: impl Fn(I) + Sync) {
    let infallible = |item| {
        body(item);
        Ok(())
    };
    try_each(items, infallible).unwrap_or_else(|error| error.unwind());
}

/// As [`each`]. An error stops the loop.
pub fn try_each<I: Send>(
    items: impl IntoIterator<Item = I>,
    body: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    let items = scratch::collect(items.into_iter().map(|item| Mutex::new(Some(item))));
    try_for_each(items.len(), |index| {
        let item = items[index].lock().ok().and_then(|mut slot| slot.take());
        body(item.expect("each index comes once"))
    })
}

/// The results of `body` for each index below `tasks`, in order.
pub fn map<R: Send>(tasks: usize, body: impl Fn(usize) -> R + Sync) -> Vec<R> {
    try_map(tasks, |index| Ok(body(index))).unwrap_or_else(|error| error.unwind())
}

/// As [`map`]. An error stops the loop.
pub fn try_map<R: Send>(tasks: usize, body: impl Fn(usize) -> Result<R> + Sync) -> Result<Vec<R>> {
    let mut results: Vec<Option<R>> = scratch::collect((0..tasks).map(|_| None));
    let fill = |(index, slot): (usize, &mut Option<R>)| body(index).map(|made| *slot = Some(made));
    try_each(results.iter_mut().enumerate(), fill)?;
    Ok(scratch::collect(results.into_iter().map(|result| result.expect("each task has run"))))
}

/// Calls `body` with the index and the elements of each row of `out`. The last may be short.
///
/// `cost` is about how many operations one row takes; cheap rows share a task.
pub fn rows<T: Send>(
    out: &mut [T],
    length: usize,
    cost: usize,
    body: impl Fn(usize, &mut [T]) + Sync,
) {
    let infallible = |row, elements: &mut [T]| {
        body(row, elements);
        Ok(())
    };
    try_rows(out, length, cost, infallible).unwrap_or_else(|error| error.unwind());
}

/// As [`rows`]. An error stops the loop.
pub fn try_rows<T: Send>(
    out: &mut [T],
    length: usize,
    cost: usize,
    body: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let count = out.len().div_ceil(length);
    let per_task = GRAIN.div_ceil(cost.max(1)).max(count.div_ceil(8 * thread_count()));
    let block = |(task, block): (usize, &mut [T])| {
        for (row, elements) in block.chunks_mut(length).enumerate() {
            body(task * per_task + row, elements)?;
        }
        Ok(())
    };
    if per_task >= count {
        block((0, out))
    } else {
        try_each(out.chunks_mut(per_task * length).enumerate(), block)
    }
}
