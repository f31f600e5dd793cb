//! Parallel loops. The caller of a loop works too, and never waits for a worker to wake up.

mod board;
pub(crate) mod model;
mod pool;
mod simd;

use std::cell::Cell;
use std::ffi::c_void;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use remx_abi::{Outcome, Result, Task, guard};

use self::board::Job;
use self::pool::Pool;

pub(crate) const MAX_THREADS: usize = 1024;

/// `OMP_NUM_THREADS`, or as many as the CPU affinity, the container's quota and
/// `MXNET_OMP_MAX_THREADS` allow.
static DEFAULT_COUNT: LazyLock<usize> = LazyLock::new(|| {
    let setting = |name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok();
    let limits = [std::thread::available_parallelism().ok(), setting("MXNET_OMP_MAX_THREADS")];
    let allowed = limits.into_iter().flatten().min();
    setting("OMP_NUM_THREADS").or(allowed).map_or(1, NonZero::get).min(MAX_THREADS)
});
/// Zero until something overrides the default.
static CHOSEN_COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local!(static IN_FULL_LOOPS: Cell<Option<Duration>> = const { Cell::new(None) });

/// How many threads a loop uses, with its caller.
pub fn thread_count() -> usize {
    NonZero::new(CHOSEN_COUNT.load(Relaxed)).map_or_else(|| *DEFAULT_COUNT, NonZero::get)
}

/// For a forked child, which has no workers, and is usually one of several that share the cores.
pub(super) fn use_one_thread() {
    CHOSEN_COUNT.store(1, Relaxed);
    Pool::abandon();
}

pub fn set_thread_count(count: NonZero<usize>) {
    let count = count.get().min(MAX_THREADS);
    CHOSEN_COUNT.store(count, Relaxed);
    if Pool::current().is_some_and(|pool| pool.size() < count) {
        Pool::abandon();
    }
}

/// Runs `work`, and returns its time in loops that have a task for each thread.
pub(crate) fn time_full_loops<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let (outer, result) = (IN_FULL_LOOPS.replace(Some(Duration::ZERO)), work());
    (result, IN_FULL_LOOPS.replace(outer).unwrap_or_default())
}

/// Runs `task` for each index below `count`.
///
/// # Safety
/// The task must be safe to run from several threads at once until this returns.
pub(crate) unsafe fn parallel_for(count: usize, task: Task) -> Result<()> {
    let timer =
        IN_FULL_LOOPS.get().filter(|_| count >= thread_count()).map(|it| (it, Instant::now()));
    // SAFETY: the caller's promise.
    let job = unsafe { Job::new(task) };
    let outcome =
        if model::is_recording() { model::record_loop(count, &job) } else { run(count, &job) };
    timer.inspect(|(before, start)| IN_FULL_LOOPS.set(Some(*before + start.elapsed())));
    outcome
}

/// As [`parallel_for`], for the runtime's own loops. They are not recorded.
pub(crate) fn for_each(count: usize, body: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    unsafe extern "C" fn call(context: *const c_void, index: usize) -> Outcome<()> {
        // SAFETY: the context is the body below.
        guard(|| unsafe { (*context.cast::<&dyn Fn(usize) -> Result<()>>())(index) })
    }
    let body: &dyn Fn(usize) -> Result<()> = body;
    // SAFETY: the body is `Sync`, and outlives the job.
    run(count, &unsafe { Job::new(Task { context: (&raw const body).cast(), run: call }) })
}

fn run(count: usize, job: &Job) -> Result<()> {
    let mut tasks = 0..count;
    let pool = (count > 1 && thread_count() > 1).then(Pool::get).flatten();
    // While the enclosing loop has tasks left, no thread lacks work.
    while tasks.len() > 1 && board::enclosing_share_has_tasks() {
        job.run(tasks.start)?;
        tasks.start += 1;
    }
    let shared = pool.filter(|_| tasks.len() > 1).and_then(|pool| pool.share(job, tasks.clone()));
    shared.unwrap_or_else(|| tasks.try_for_each(|index| job.run(index)))
}

#[cfg(test)]
mod tests {
    use remx_abi::ensure;

    use super::*;

    fn use_four_threads() {
        set_thread_count(NonZero::new(4).unwrap());
    }

    /// A body that succeeds only if `count` threads are in it at once.
    fn meeting(count: usize) -> impl Fn(usize) -> Result<()> + Sync {
        let (arrived, start) = (AtomicUsize::new(0), Instant::now());
        move |_| {
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < count {
                ensure!(start.elapsed() < Duration::from_secs(60), "the tasks ran in turn");
                std::thread::yield_now();
            }
            Ok(())
        }
    }

    #[test]
    fn nested_loops_from_many_threads_run_each_index_once() {
        use_four_threads();
        let check = || {
            for outer in 0..60 {
                let visits: Vec<AtomicUsize> = (0..outer * 15).map(|_| 0.into()).collect();
                let visit = |index: usize| Ok(_ = visits[index].fetch_add(1, Relaxed));
                let inner = |i: usize| for_each(5, &|j| visit(i * 5 + j));
                for_each(outer, &|i| for_each(3, &|j| inner(i * 3 + j))).unwrap();
                assert!(visits.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(check)));
    }

    #[test]
    fn nested_loops_and_the_loops_of_two_callers_share_the_workers() {
        use_four_threads();
        let body = meeting(4);
        for_each(2, &|_| for_each(2, &body)).unwrap();
        let body = meeting(4);
        let call = || for_each(2, &body).unwrap();
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(call)));
    }

    #[test]
    fn an_error_in_a_nested_task_reaches_the_caller() {
        use_four_threads();
        let check = |index: usize| {
            ensure!(index != 57, "task {index} failed");
            Ok(())
        };
        let outcome = for_each(2, &|i| for_each(50, &|j| check(i * 50 + j)));
        assert_eq!(outcome.unwrap_err().message(), "task 57 failed");
    }
}
