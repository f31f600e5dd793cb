//! Makes `fork` wait until no thread holds an array, so that the child finds all of them free.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

static RUNNING: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

fn wait_while(busy: impl Fn() -> bool) {
    while busy() {
        std::thread::sleep(Duration::from_micros(100));
    }
}

/// While it lives, `fork` waits. So nothing may call a frontend meanwhile.
pub(crate) struct Running(());

pub(crate) fn hold_off() -> Running {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        RUNNING.fetch_add(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            RUNNING.fetch_sub(1, SeqCst);
            wait_while(|| FORKING.load(SeqCst) > 0);
            RUNNING.fetch_add(1, SeqCst);
        }
    }
    Running(())
}

/// Whether a `fork` would go ahead if this thread let go of its one [`Running`].
pub(crate) fn waits_for_this_call() -> bool {
    DEPTH.get() == 1 && FORKING.load(SeqCst) > 0
}

/// For a worker of the pool. Its tasks must never wait for a `fork`, which waits for their caller.
pub(crate) fn exempt_this_thread() {
    DEPTH.set(1);
}

impl Drop for Running {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            RUNNING.fetch_sub(1, SeqCst);
        }
    }
}

/// Whether another thread is in the middle of a call.
pub(crate) fn others_are_running() -> bool {
    RUNNING.load(SeqCst) > usize::from(DEPTH.get() > 0)
}

pub(crate) fn before_fork() {
    FORKING.fetch_add(1, SeqCst);
    wait_while(others_are_running);
}

pub(crate) extern "C" fn after_fork_in_parent() {
    FORKING.fetch_sub(1, SeqCst);
}

pub(crate) fn after_fork_in_child() {
    RUNNING.store(usize::from(DEPTH.get() > 0), SeqCst);
    FORKING.store(0, SeqCst);
}
