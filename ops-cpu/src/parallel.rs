//! Threads.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

pub fn thread_count() -> usize {
    static COUNT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *COUNT.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub fn for_each(tasks: usize, body: impl Fn(usize) + Sync) {
    if tasks < 2 || thread_count() < 2 || INSIDE.get() {
        return (0..tasks).for_each(body);
    }
    let next = AtomicUsize::new(0);
    let work = || {
        INSIDE.set(true);
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < tasks);
        std::iter::from_fn(claim).for_each(&body);
        INSIDE.set(false);
    };
    std::thread::scope(|scope| {
        for _ in 1..thread_count().min(tasks) {
            scope.spawn(work);
        }
        work();
    });
}
