//! Makes `fork` wait until no thread holds an array, so that the child finds all of them free.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use super::CacheLine;

/// The threads that hold it off. Each use of a handle counts, so each thread has a counter that
/// few others share, if any.
static RUNNING: [CacheLine<AtomicUsize>; 128] = [const { CacheLine(AtomicUsize::new(0)) }; 128];
static FORKING: CacheLine<AtomicUsize> = CacheLine(AtomicUsize::new(0));

struct Thread {
    depth: Cell<usize>,
    counter: Cell<Option<&'static AtomicUsize>>,
}

thread_local! {
    static THREAD: Thread = const { Thread { depth: Cell::new(0), counter: Cell::new(None) } };
}

impl Thread {
    #[inline]
    fn counter(&self) -> &'static AtomicUsize {
        self.counter.get().unwrap_or_else(|| self.choose_counter())
    }

    #[cold]
    fn choose_counter(&self) -> &'static AtomicUsize {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        let counter = &RUNNING[THREADS.fetch_add(1, Relaxed) % RUNNING.len()].0;
        self.counter.set(Some(counter));
        counter
    }

    /// Each returns whether it has changed from or to not holding it off.
    fn enter(&self) -> bool {
        self.depth.replace(self.depth.get() + 1) == 0
    }

    fn leave(&self) -> bool {
        self.depth.replace(self.depth.get() - 1) == 1
    }
}

fn wait_while(busy: impl Fn() -> bool) {
    while busy() {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// While it lives, `fork` waits. So nothing may call a frontend meanwhile.
pub(crate) struct Running(());

pub(crate) fn hold_off() -> Running {
    if let Some(counter) = THREAD.with(|thread| thread.enter().then(|| thread.counter())) {
        counter.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            counter.fetch_sub(1, SeqCst);
            wait_while(|| FORKING.load(SeqCst) > 0);
            counter.fetch_add(1, SeqCst);
        }
    }
    Running(())
}

impl Drop for Running {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.leave().then(|| thread.counter().fetch_sub(1, Release)));
    }
}

/// By this thread, or for it.
pub(crate) fn is_held_off() -> bool {
    THREAD.with(|thread| thread.depth.get() > 0)
}

/// Whether a `fork` would go ahead if this thread let go of its one [`Running`].
pub(crate) fn waits_for_this_call() -> bool {
    THREAD.with(|thread| thread.depth.get() == 1) && FORKING.load(SeqCst) > 0
}

/// While it lives, this thread never waits for a `fork`.
pub(crate) struct Covered(());

/// For a task whose caller holds `fork` off, and waits for it.
pub(crate) fn cover() -> Covered {
    THREAD.with(Thread::enter);
    Covered(())
}

impl Drop for Covered {
    fn drop(&mut self) {
        THREAD.with(Thread::leave);
    }
}

/// Whether another thread is in the middle of a call.
pub(crate) fn others_are_running() -> bool {
    RUNNING.iter().map(|counter| counter.load(SeqCst)).sum::<usize>() > is_held_off().into()
}

pub(crate) fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    wait_while(others_are_running);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

pub(crate) fn after_fork_in_child() {
    RUNNING.iter().for_each(|counter| counter.store(0, SeqCst));
    THREAD.with(Thread::counter).store(is_held_off().into(), SeqCst);
    FORKING.store(0, SeqCst);
}
