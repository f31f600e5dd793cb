//! The one thread pool. The caller of a loop works too, and never waits for a worker to wake up.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use remx_abi::{Error, Result, Task};

use crate::array::holder::Holders;

/// How long a worker stays hot after a loop. It spans the frontend's gaps between short kernels.
const LINGER: Duration = Duration::from_micros(300);
const MAX_THREADS: usize = 1024;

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

/// How many threads a loop uses, with its caller.
pub fn thread_count() -> usize {
    NonZero::new(CHOSEN_COUNT.load(Relaxed)).map_or_else(|| *DEFAULT_COUNT, NonZero::get)
}

/// For a forked child, which has no workers, and is usually one of several that share the cores.
pub(super) fn use_one_thread() {
    CHOSEN_COUNT.store(1, Relaxed);
    abandon_pool();
}

pub fn set_thread_count(count: NonZero<usize>) {
    let count = count.get().min(MAX_THREADS);
    CHOSEN_COUNT.store(count, Relaxed);
    // SAFETY: a pool that has been shared is never freed.
    let pool = unsafe { POOL.load(Acquire).as_ref() };
    if pool.is_some_and(|pool| pool.workers.current_num_threads() < count - 1) {
        abandon_pool();
    }
}

/// The tasks that one thread starts with. It has a cache line to itself.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

struct Job {
    task: Task,
    holders: Holders,
    /// Loop after loop a thread gets the same part, and so finds the last one's results in its cache.
    shares: Box<[Share]>,
    done: AtomicUsize,
    failed: AtomicBool,
    error: Mutex<Option<Error>>,
}

// SAFETY: a task may run on any thread, and only runs for an index that its caller waits for.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

thread_local! {
    static IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// The caller of the loop, whose holders these are, must wait for it.
unsafe fn run_task(task: Task, holders: Holders, index: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { holders.enclose_task(|| (task.run)(task.context, index)) }.into_result()
}

impl Job {
    fn new(task: Task, count: usize, threads: usize) -> Self {
        let edge = |share: usize| (count as u128 * share as u128 / threads as u128) as usize;
        let share = |index| Share { next: edge(index).into(), end: edge(index + 1) };
        let shares = (0..threads).map(share).collect();
        let holders = Holders::current();
        Self { task, holders, shares, done: 0.into(), failed: false.into(), error: None.into() }
    }

    /// Does the share of this `place`, and then helps with the others.
    fn work(&self, place: usize) {
        let (outer, mut done) = (IN_TASK.replace(true), 0);
        let (earlier, later) = self.shares.split_at(place % self.shares.len());
        for Share { next, end } in later.iter().chain(earlier) {
            while next.load(Relaxed) < *end
                && let index = next.fetch_add(1, Relaxed)
                && index < *end
            {
                // SAFETY: the caller of the loop waits until this index is done.
                let run = || unsafe { run_task(self.task, self.holders, index) };
                if !self.failed.load(Relaxed)
                    && let Err(error) = run()
                {
                    self.failed.store(true, Relaxed);
                    self.error.lock().get_or_insert(error);
                }
                done += 1;
            }
        }
        self.done.fetch_add(done, Release);
        IN_TASK.set(outer);
    }
}

struct Pool {
    workers: rayon::ThreadPool,
    /// The latest loop. One that it displaces is finished by the threads that are already on it.
    job: ArcSwapOption<Job>,
    published: AtomicUsize,
    awake: AtomicUsize,
}

static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

/// The next loop on several threads starts a new pool.
fn abandon_pool() {
    POOL.store(std::ptr::null_mut(), Release);
}

/// Spins until `ready`, for at most `limit`.
fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < limit {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }
    ready()
}

impl Pool {
    /// None if the system refuses to start threads.
    fn get() -> Option<&'static Self> {
        if POOL.load(Acquire).is_null() {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(thread_count().max(2) - 1);
            let builder = builder.start_handler(|_| crate::base::fork::exempt_this_thread());
            let workers = builder.thread_name(|index| format!("remx-{index}")).build().ok()?;
            let pool = Self { workers, job: None.into(), published: 0.into(), awake: 0.into() };
            let pool = Box::into_raw(Box::new(pool));
            if POOL.compare_exchange(std::ptr::null_mut(), pool, AcqRel, Acquire).is_err() {
                // SAFETY: another thread was first, so this box was never shared.
                drop(unsafe { Box::from_raw(pool) });
            }
        }
        // SAFETY: a pool that has been shared is never freed.
        unsafe { POOL.load(Acquire).as_ref() }
    }

    fn publish(&'static self, job: &Arc<Job>) {
        self.job.store(Some(job.clone()));
        self.published.fetch_add(1, Release);
        let wanted = job.shares.len() - 1;
        for _ in self.awake.fetch_max(wanted, Relaxed)..wanted {
            self.workers.spawn(|| self.serve());
        }
    }

    fn serve(&self) {
        let (mut seen, place) = (0, 1 + rayon::current_thread_index().unwrap_or(0));
        while spin_until(LINGER, || self.published.load(Acquire) != seen)
            && self.awake.load(Relaxed) < thread_count()
        {
            seen = self.published.load(Acquire);
            self.job.load_full().iter().for_each(|job| job.work(place));
        }
        self.awake.fetch_sub(1, Relaxed);
    }
}

/// Runs `task` for each index below `count`. A nested loop runs on its own thread.
///
/// # Safety
/// The task must be safe to run from several threads at once until this returns.
pub(crate) unsafe fn parallel_for(count: usize, task: Task) -> Result<()> {
    let threads = if IN_TASK.get() { 1 } else { thread_count().min(count) };
    let Some(pool) = (threads > 1).then(Pool::get).flatten() else {
        // SAFETY: the caller's promise.
        let run = |index| unsafe { run_task(task, Holders::current(), index) };
        return (0..count).try_for_each(run);
    };
    let job = Arc::new(Job::new(task, count, threads));
    pool.publish(&job);
    job.work(0);
    while !spin_until(Duration::from_millis(2), || job.done.load(Acquire) == count) {
        std::thread::sleep(Duration::from_micros(50));
    }
    job.error.lock().take().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::ffi::c_void;

    use remx_abi::{Outcome, ensure, guard};

    use super::*;

    type Body<'a> = &'a (dyn Fn(usize) -> Result<()> + Sync);

    fn run(count: usize, body: Body) -> Result<()> {
        unsafe extern "C" fn call(context: *const c_void, index: usize) -> Outcome<()> {
            // SAFETY: the context is the body below.
            guard(|| unsafe { (*context.cast::<Body>())(index) })
        }
        // SAFETY: the body is `Sync`.
        unsafe { parallel_for(count, Task { context: (&raw const body).cast(), run: call }) }
    }

    #[test]
    fn nested_loops_from_many_threads_run_each_index_once() {
        let check = || {
            for outer in 0..60 {
                let visits: Vec<AtomicUsize> = (0..outer * 3).map(|_| 0.into()).collect();
                let visit = |index: usize| Ok(_ = visits[index].fetch_add(1, Relaxed));
                run(outer, &|i| run(3, &|j| visit(i * 3 + j))).unwrap();
                assert!(visits.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(check)));
    }

    #[test]
    fn an_error_in_a_task_reaches_the_caller() {
        let outcome = run(100, &|index| {
            ensure!(index != 57, "task {index} failed");
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().message(), "task 57 failed");
    }
}
