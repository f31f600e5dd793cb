//! The workers: when they spin, sleep and wake.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::Thread;
use std::time::{Duration, Instant};

use remx_abi::Result;

use super::board::{Board, Job};
use super::{simd, thread_count};
use crate::base::CacheLine;

/// How long a worker stays hot after a loop. It spans the frontend's gaps between short kernels.
const LINGER: Duration = Duration::from_micros(300);
/// Each thread that is woken wakes so many more, since one would take long to wake them all.
const WOKEN_BY_EACH: usize = 2;

/// Its lists go by a thread's place. Place 0 is that of each caller, and has no worker.
pub(super) struct Pool {
    board: Board,
    /// Counts the loops that have been posted.
    posts: CacheLine<AtomicUsize>,
    is_asleep: Box<[AtomicBool]>,
    workers: Box<[OnceLock<Thread>]>,
}

static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());

/// Spins until `ready`, for at most `limit`.
fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..128 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
        std::thread::yield_now();
    }
}

impl Pool {
    pub fn current() -> Option<&'static Self> {
        // SAFETY: a pool that has been shared is never freed.
        unsafe { POOL.load(Acquire).as_ref() }
    }

    /// The next loop on several threads starts a new pool.
    pub fn abandon() {
        POOL.store(std::ptr::null_mut(), Release);
    }

    pub fn get() -> Option<&'static Self> {
        Self::current().or_else(Self::start)
    }

    #[cold]
    fn start() -> Option<&'static Self> {
        let size = thread_count();
        let pool = Box::into_raw(Box::new(Self {
            board: Board::new(size),
            posts: CacheLine::default(),
            is_asleep: (0..size).map(|_| false.into()).collect(),
            workers: (0..size).map(|_| OnceLock::new()).collect(),
        }));
        if POOL.compare_exchange(std::ptr::null_mut(), pool, AcqRel, Acquire).is_err() {
            // SAFETY: another thread was first, so this box was never shared.
            drop(unsafe { Box::from_raw(pool) });
            return Self::current();
        }
        // SAFETY: it has been shared, and so is never freed.
        let pool = unsafe { &*pool };
        // If the system refuses a thread, the others take its shares.
        let _ = (1..size).try_for_each(|place| {
            let builder = std::thread::Builder::new().name(format!("remx-{}", place - 1));
            builder.spawn(move || pool.serve(place)).map(drop)
        });
        Some(pool)
    }

    /// Its threads, with one caller.
    pub fn size(&self) -> usize {
        self.workers.len()
    }

    /// Runs the tasks along with the workers. None if it has run none, for lack of room.
    pub fn share(&'static self, job: &Job, tasks: Range<usize>) -> Option<Result<()>> {
        // SAFETY: this waits until it is finished, and no task unwinds.
        let posted = unsafe { self.board.post(job, tasks, thread_count()) }?;
        let mut seen = self.posts.fetch_add(1, SeqCst) + 1;
        self.wake_some();
        posted.work();
        // A caller that waits helps only with the loops inside its own. Any other task might need
        // a lock that it holds.
        let has_news = |seen| posted.leads.is_some() && self.posts.load(Relaxed) != seen;
        while !posted.is_finished() {
            if has_news(seen) {
                seen = self.posts.load(Acquire);
                self.board.help(0, posted.leads);
            } else if !spin_until(Duration::from_millis(2), || {
                posted.is_finished() || has_news(seen)
            }) {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        Some(job.outcome())
    }

    /// The places below this have work. A narrow loop thus goes to the same few workers each time.
    fn demand(&self) -> usize {
        self.board.demand().min(thread_count())
    }

    fn wake_some(&self) {
        let workers = self.is_asleep.iter().zip(&self.workers).take(self.demand());
        let woken = workers.filter(|(flag, _)| flag.load(SeqCst) && flag.swap(false, AcqRel));
        woken.take(WOKEN_BY_EACH).filter_map(|(_, worker)| worker.get()).for_each(Thread::unpark);
    }

    fn serve(&'static self, place: usize) {
        simd::use_default_mode();
        self.workers[place].get_or_init(std::thread::current);
        let (mut seen, is_asleep) = (0, &self.is_asleep[place]);
        loop {
            let has_news = || self.posts.load(SeqCst) != seen && place < thread_count();
            if !spin_until(LINGER, has_news) {
                is_asleep.store(true, SeqCst);
                if has_news() {
                    is_asleep.store(false, Relaxed);
                }
                while is_asleep.load(Acquire) {
                    std::thread::park();
                }
                self.wake_some();
            }
            seen = self.posts.load(Acquire);
            if place < self.demand() {
                self.board.help(place, None);
            }
        }
    }
}
