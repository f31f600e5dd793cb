//! The loops that are open, and how a thread claims their tasks.
//!
//! A job lives on its caller's stack, and the caller waits for each task. So a thread reads a job only
//! while it has claimed one of its tasks, and nothing has to count references.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use remx_abi::{Error, Result, Task};

use crate::array::holder::Holders;
use crate::base::{CacheLine, fork};

/// The bits of a task's number in a [`Share`].
const BITS: u32 = 29;
const MASK: u64 = (1 << BITS) - 1;

/// The body of a loop, and what its tasks inherit from the caller.
pub(super) struct Job {
    task: Task,
    holders: Holders,
    holds_off_fork: bool,
    failed: AtomicBool,
    error: Mutex<Option<Error>>,
}

// SAFETY: the promise of `Job::new`.
unsafe impl Sync for Job {}

impl Job {
    /// # Safety
    /// The task must be safe to run from several threads at once while the job lives, and the job
    /// must not outlive the kernels that are running on this thread.
    pub unsafe fn new(task: Task) -> Self {
        let (holders, holds_off_fork) = (Holders::current(), fork::is_held_off());
        Self { task, holders, holds_off_fork, failed: false.into(), error: None.into() }
    }

    pub fn run(&self, index: usize) -> Result<()> {
        let Task { context, run } = self.task;
        // SAFETY: the promise of `new`.
        unsafe { self.holders.enclose_task(|| run(context, index)) }.into_result()
    }

    fn run_unless_failed(&self, index: usize) {
        if !self.failed.load(Relaxed)
            && let Err(error) = self.run(index)
        {
            self.failed.store(true, Relaxed);
            self.error.lock().get_or_insert(error);
        }
    }

    /// Once all tasks are done.
    pub fn outcome(&self) -> Result<()> {
        self.error.lock().take().map_or(Ok(()), Err)
    }
}

/// The slot of an outermost loop, which names it and all loops inside it.
pub(super) type Family = usize;

/// The tasks that one thread starts with: from the top bits down their family, their end and the
/// next one. Loop after loop a thread gets the same part, and finds the last results in its cache.
#[derive(Default)]
struct Share(CacheLine<AtomicU64>);

impl Share {
    fn set(&self, family: Family, tasks: Range<usize>) {
        let word = ((family as u64) << BITS | tasks.end as u64) << BITS | tasks.start as u64;
        self.0.store(word, Release);
    }

    fn has_tasks(word: u64) -> bool {
        word & MASK < word >> BITS & MASK
    }

    /// The next task, unless it is of another family than the `wanted` one.
    fn claim(&self, wanted: Option<Family>) -> Option<(Family, usize)> {
        let family = |word: u64| (word >> (2 * BITS)) as Family;
        let suits = |word| Self::has_tasks(word) && wanted.is_none_or(|it| it == family(word));
        let word = self.0.fetch_update(Acquire, Relaxed, |word| suits(word).then_some(word + 1));
        word.ok().map(|word| (family(word), (word & MASK) as usize))
    }
}

/// Where the task that a thread is running comes from.
#[derive(Clone, Copy)]
struct Origin {
    share: &'static Share,
    family: Family,
    /// The thread's number: 0, or a worker's.
    place: usize,
}

thread_local!(static ORIGIN: Cell<Option<Origin>> = const { Cell::new(None) });

pub(super) fn enclosing_share_has_tasks() -> bool {
    ORIGIN.get().is_some_and(|origin| Share::has_tasks(origin.share.0.load(Relaxed)))
}

struct Slot {
    job: AtomicPtr<Job>,
    /// How many of the shares the job uses.
    width: AtomicUsize,
    shares: Box<[Share]>,
    unfinished: CacheLine<AtomicUsize>,
}

impl Slot {
    /// Does the share of this `place`, and then helps with the others.
    fn work(&'static self, place: usize, wanted: Option<Family>) {
        let shares = &self.shares[..self.width.load(Relaxed)];
        let (earlier, later) = shares.split_at(place % shares.len());
        for share in later.iter().chain(earlier) {
            let Some((family, first)) = share.claim(wanted) else { continue };
            // SAFETY: the job's caller waits until the tasks claimed here are reported below.
            let job = unsafe { &*self.job.load(Relaxed) };
            let _covered = job.holds_off_fork.then(fork::cover);
            let outer = ORIGIN.replace(Some(Origin { share, family, place }));
            let tasks = std::iter::from_fn(|| Some(share.claim(None)?.1));
            let mut done = 0;
            for index in std::iter::once(first).chain(tasks) {
                job.run_unless_failed(index);
                done += 1;
            }
            ORIGIN.set(outer);
            self.unfinished.fetch_sub(done, Release);
        }
    }
}

pub(super) struct Board {
    /// A bit for each slot.
    taken: CacheLine<AtomicU64>,
    slots: Box<[Slot]>,
}

/// A loop on the board, as its caller sees it.
pub(super) struct Posted {
    board: &'static Board,
    slot: usize,
    place: usize,
    /// Its family, if it is the outermost loop of that.
    pub leads: Option<Family>,
}

impl Board {
    pub fn new(threads: usize) -> Self {
        let slot = |_| Slot {
            job: AtomicPtr::default(),
            width: 1.into(),
            shares: (0..threads).map(|_| Share::default()).collect(),
            unfinished: CacheLine::default(),
        };
        Self { taken: CacheLine::default(), slots: (0..u64::BITS).map(slot).collect() }
    }

    /// Offers the tasks in up to `threads` shares. None if there is no room.
    ///
    /// # Safety
    /// The job must live, and the result too, until that [is finished](Posted::is_finished).
    pub unsafe fn post(
        &'static self,
        job: &Job,
        tasks: Range<usize>,
        threads: usize,
    ) -> Option<Posted> {
        // Sets the lowest bit that is clear.
        let take =
            |bits: u64| Some(bits | bits.checked_add(1)?).filter(|_| tasks.end as u64 <= MASK);
        let index = self.taken.fetch_update(Acquire, Relaxed, take).ok()?.trailing_ones() as usize;
        let (slot, outer) = (&self.slots[index], ORIGIN.get());
        let width = threads.min(tasks.len()).min(slot.shares.len());
        slot.job.store(std::ptr::from_ref(job).cast_mut(), Relaxed);
        slot.width.store(width, Relaxed);
        slot.unfinished.store(tasks.len(), Relaxed);
        let edge = |share: usize| tasks.start + tasks.len() * share / width;
        let (family, place) = outer.map_or((index, 0), |outer| (outer.family, outer.place));
        (0..width).for_each(|i| slot.shares[i].set(family, edge(i)..edge(i + 1)));
        Some(Posted { board: self, slot: index, place, leads: outer.is_none().then_some(family) })
    }

    fn open(&self) -> impl Iterator<Item = &Slot> {
        let rest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let bits = std::iter::successors(Some(self.taken.load(Relaxed)), rest);
        bits.map_while(|bits| self.slots.get(bits.trailing_zeros() as usize))
    }

    /// How many threads the open loops can use, with their callers.
    pub fn demand(&self) -> usize {
        self.open().map(|slot| slot.width.load(Relaxed)).sum()
    }

    /// Works on each open loop, or on those of one family.
    pub fn help(&'static self, place: usize, family: Option<Family>) {
        self.open().for_each(|slot| slot.work(place, family));
    }
}

impl Posted {
    pub fn work(&self) {
        self.board.slots[self.slot].work(self.place, None);
    }

    pub fn is_finished(&self) -> bool {
        self.board.slots[self.slot].unfinished.load(Acquire) == 0
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.board.taken.fetch_and(!(1 << self.slot), Release);
    }
}
