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

/// For a worker of the pool. Its tasks must never wait for a `fork`, which waits for their caller.
pub(super) fn exempt_this_thread() {
    DEPTH.set(1);
}

impl Drop for Running {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            RUNNING.fetch_sub(1, SeqCst);
        }
    }
}

/// Call once.
pub(crate) fn install_handlers() {
    extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        let own = usize::from(DEPTH.get() > 0);
        wait_while(|| RUNNING.load(SeqCst) > own);
    }
    extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        RUNNING.store(usize::from(DEPTH.get() > 0), SeqCst);
        FORKING.store(0, SeqCst);
        super::threads::abandon_pool();
        crate::gpu::forget_parents_work();
    }
    // SAFETY: the handlers touch only atomics, and the C library drops them if we are unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
