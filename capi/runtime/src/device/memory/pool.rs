//! Keeps large blocks for reuse, because fresh pages cost more than most kernels, and returns to the
//! system what has lain unused.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use super::pages::Pages;
use crate::base::{Mutex, fork};

const LARGEST_POOLED: usize = 256 << 20;
/// So many idle bytes are always allowed, and are not worth a thread that returns them.
const SLACK: usize = 16 << 20;
const TICK: Duration = Duration::from_secs(1);
/// A block goes back once it has been idle at this many ticks.
const IDLE_TICKS: u64 = 4;
/// A thread adds to [`FREED_TO_HEAP`] in steps of so many bytes, to keep off that cache line.
const FREED_STEP: usize = 256 << 10;

/// Nothing is mapped or unmapped while it is locked, so no thread waits long for it.
static IDLE: Mutex<Idle> = Mutex::new(Idle::EMPTY);
static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
/// What small arrays have given back to the C library since that was last trimmed.
static FREED_TO_HEAP: AtomicUsize = AtomicUsize::new(0);
/// Idle and used blocks together exceed the peak in use by at most the peak over this.
static IDLE_DIVISOR: AtomicUsize = AtomicUsize::new(2);
static HAS_REAPER: AtomicBool = AtomicBool::new(false);

thread_local!(static FREED_HERE: Cell<usize> = const { Cell::new(0) });

struct Idle {
    /// By size, the oldest first, each with the tick at which it became idle.
    blocks: BTreeMap<usize, VecDeque<(u64, Pages)>>,
    bytes: usize,
    ticks: u64,
    /// By how much the peak in use has grown, less what has been released for that.
    growth: usize,
}

impl Idle {
    const EMPTY: Self = Self { blocks: BTreeMap::new(), bytes: 0, ticks: 0, growth: 0 };

    fn put(&mut self, pages: Pages) {
        self.bytes += pages.size;
        self.blocks.entry(pages.size).or_default().push_back((self.ticks, pages));
    }

    /// The smallest block of at least `size`, if it is at most twice that. The stages of a
    /// convolutional network halve their values, and so share their blocks.
    fn take(&mut self, size: usize) -> Option<Pages> {
        let (&found, blocks) = self.blocks.range_mut(size..=size.saturating_mul(2)).next()?;
        let (_, pages) = blocks.pop_back()?;
        if blocks.is_empty() {
            self.blocks.remove(&found);
        }
        self.bytes -= found;
        Some(pages)
    }

    /// Takes out the largest blocks.
    fn shrink_to(&mut self, limit: usize) -> Vec<Pages> {
        let mut surplus = Vec::new();
        while self.bytes > limit
            && let Some((&largest, _)) = self.blocks.last_key_value()
        {
            surplus.extend(self.take(largest));
        }
        surplus
    }

    /// Takes out about as many bytes as the peak has grown by, so that what a program no longer uses
    /// makes room for what it loads next. A steady loop sets no peak, and so loses no block.
    fn make_room(&mut self, growth: usize) -> Vec<Pages> {
        self.growth = (self.growth + growth).min(self.bytes);
        let mut surplus = Vec::new();
        while self.bytes > SLACK
            && let Some((&size, _)) = self.blocks.range(..=self.growth).next_back()
        {
            self.growth -= size;
            surplus.extend(self.take(size));
        }
        surplus
    }

    /// Takes out the blocks that are now too old.
    fn tick(&mut self) -> Vec<Pages> {
        self.ticks += 1;
        let mut expired = Vec::new();
        self.blocks.retain(|_, blocks| {
            let count = blocks.partition_point(|(since, _)| since + IDLE_TICKS <= self.ticks);
            expired.extend(blocks.drain(..count).map(|(_, pages)| pages));
            !blocks.is_empty()
        });
        self.bytes -= expired.iter().map(|pages| pages.size).sum::<usize>();
        expired
    }
}

fn shrink_to(limit: usize) {
    let surplus = IDLE.lock().shrink_to(limit);
    drop(surplus);
}

pub(super) fn obtain(size: usize) -> Option<Pages> {
    let reused = IDLE.lock().take(size);
    let pages = reused.or_else(|| Pages::map(size)).or_else(|| {
        shrink_to(0);
        Pages::map(size)
    })?;
    let in_use = IN_USE.fetch_add(pages.size, Relaxed) + pages.size;
    let former = PEAK.fetch_max(in_use, Relaxed);
    // Reuse adds nothing to the idle and used blocks together.
    if pages.is_new {
        let peak = former.max(in_use);
        let surplus = IDLE.lock().make_room(peak - former);
        drop(surplus);
        shrink_to(peak + peak / IDLE_DIVISOR.load(Relaxed) + SLACK - in_use);
    }
    Some(pages)
}

/// For a program that would rather spend time than memory.
pub(crate) fn keep_fewer_idle_blocks() {
    IDLE_DIVISOR.store(8, Relaxed);
}

pub(super) fn give_back(mut pages: Pages) {
    pages.is_new = false;
    IN_USE.fetch_sub(pages.size, Relaxed);
    if pages.size <= LARGEST_POOLED {
        let mut idle = IDLE.lock();
        idle.put(pages);
        if idle.bytes > SLACK {
            start_reaper();
        }
    }
}

pub(super) fn note_freed_to_heap(bytes: usize) {
    let own = FREED_HERE.get() + bytes;
    FREED_HERE.set(if own < FREED_STEP { own } else { 0 });
    if own >= FREED_STEP && FREED_TO_HEAP.fetch_add(own, Relaxed) + own > SLACK {
        start_reaper();
    }
}

/// A thread does it, since a program that has stopped computing makes no further call.
fn start_reaper() {
    if !HAS_REAPER.load(Relaxed) && !HAS_REAPER.swap(true, Relaxed) {
        let builder = std::thread::Builder::new().name("remx-memory".into()).stack_size(128 << 10);
        HAS_REAPER.store(builder.spawn(reap).is_ok(), Relaxed);
    }
}

fn reap() {
    for tick in 1u64.. {
        std::thread::sleep(TICK);
        let _running = fork::hold_off();
        let expired = IDLE.lock().tick();
        if !expired.is_empty() || tick % IDLE_TICKS == 0 && FREED_TO_HEAP.load(Relaxed) > SLACK {
            trim_heap();
        }
    }
}

fn trim_heap() {
    FREED_TO_HEAP.store(0, Relaxed);
    remx_platform::memory::trim_heap();
}

/// Returns the idle blocks to the system.
pub fn release_idle_memory() {
    release_blocks();
    trim_heap();
}

fn release_blocks() {
    shrink_to(0);
    PEAK.store(IN_USE.load(Relaxed), Relaxed);
}

/// A forked child has no reaper, and would have to copy each idle page that it wrote.
pub(crate) fn forget_parents_pool() {
    HAS_REAPER.store(false, Relaxed);
    FREED_TO_HEAP.store(0, Relaxed);
    release_blocks();
}

#[cfg(test)]
mod tests {
    use super::super::pages::PAGE;
    use super::*;

    #[test]
    fn idle_blocks_are_reused_only_if_they_nearly_fit() {
        let mut idle = Idle::EMPTY;
        idle.put(Pages::map(30 * PAGE).unwrap());
        assert!(idle.take(31 * PAGE).is_none());
        assert!(idle.take(10 * PAGE).is_none());
        assert_eq!(idle.take(20 * PAGE).map(|pages| pages.size), Some(30 * PAGE));
        assert_eq!(idle.bytes, 0);
    }

    #[test]
    fn a_growing_peak_releases_no_more_than_its_growth() {
        let mut idle = Idle::EMPTY;
        (0..3).for_each(|_| idle.put(Pages::map(SLACK).unwrap()));
        let released = [SLACK / 2, 0, SLACK / 2, 9 * SLACK].map(|by| idle.make_room(by).len());
        assert_eq!((released, idle.bytes), ([0, 0, 1, 1], SLACK));
    }

    #[test]
    fn a_block_that_is_reused_stays_while_its_like_expire() {
        let mut idle = Idle::EMPTY;
        (0..3).for_each(|_| idle.put(Pages::map(PAGE).unwrap()));
        let step = |_| {
            let pages = idle.take(PAGE).unwrap();
            idle.put(pages);
            idle.tick().len()
        };
        assert_eq!((0..6).map(step).collect::<Vec<_>>(), [0, 0, 0, 2, 0, 0]);
        assert_eq!(idle.bytes, PAGE);
    }
}
