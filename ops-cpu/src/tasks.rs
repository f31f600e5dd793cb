//! Cutting work into tasks, and the outputs that those tasks share.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;

use remx_sdk::parallel;

use crate::subnormals;

/// Below this many cycles of work, roughly, handing some to another thread costs more than it saves.
const CYCLES_PER_THREAD: usize = 30_000;

/// How many threads a job of about `cycles` can keep busy.
pub fn threads_for(cycles: usize) -> usize {
    match cycles / CYCLES_PER_THREAD {
        0 | 1 => 1,
        useful => useful.min(parallel::thread_count()),
    }
}

/// A task that flushes subnormal numbers if this thread does.
fn in_callers_mode<R>(body: impl Fn(usize) -> R + Sync) -> impl Fn(usize) -> R + Sync {
    let flushes = subnormals::are_flushed();
    move |task| {
        let _flushing = flushes.then(subnormals::flush);
        body(task)
    }
}

/// Runs every task, on the calling thread alone unless `threads` is more than one.
pub fn run(threads: usize, tasks: usize, body: impl Fn(usize) + Sync) {
    if threads > 1 && tasks > 1 {
        parallel::for_each(tasks, in_callers_mode(body))
    } else {
        (0..tasks).for_each(body)
    }
}

/// As [`run`], and collects the results in the order of the tasks.
pub fn map<R: Send>(threads: usize, tasks: usize, body: impl Fn(usize) -> R + Sync) -> Vec<R> {
    if threads > 1 && tasks > 1 {
        parallel::map(tasks, in_callers_mode(body))
    } else {
        (0..tasks).map(body).collect()
    }
}

/// `0..len` cut into blocks of one size, but for a shorter last one.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub len: usize,
    pub size: usize,
}

impl Blocks {
    pub fn of(len: usize, size: usize) -> Self {
        Self { len, size: size.max(1) }
    }

    /// About `count` blocks of nearly equal size, which is a multiple of `unit`.
    pub fn about(len: usize, count: usize, unit: usize) -> Self {
        Self::of(len, len.div_ceil(count.max(1)).max(1).next_multiple_of(unit))
    }

    /// As few blocks of at most `limit` as possible, of nearly equal size.
    pub fn up_to(len: usize, limit: usize) -> Self {
        Self::about(len, len.div_ceil(limit.max(1)), 1)
    }

    pub fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    pub fn get(self, index: usize) -> Range<usize> {
        index * self.size..self.len.min((index + 1) * self.size)
    }

    pub fn iter(self) -> impl Iterator<Item = Range<usize>> {
        let block =
            move |start: usize| (start < self.len).then(|| start..self.len.min(start + self.size));
        std::iter::successors(block(0), move |last| block(last.end))
    }
}

/// Splits a task number into one index per extent, the last of which varies fastest.
#[inline]
pub fn unravel<const N: usize>(mut task: usize, extents: [usize; N]) -> [usize; N] {
    let mut indices = [0; N];
    for (index, extent) in indices.iter_mut().zip(extents).rev() {
        (*index, task) = (task % extent, task / extent);
    }
    indices
}

/// Memory to write, of which other threads may own interleaved parts.
pub type Cells<'a> = &'a [Cell<f32>];

pub fn cells(values: &mut [f32]) -> Cells<'_> {
    Cell::from_mut(values).as_slice_of_cells()
}

/// Where to write `cells` through.
pub fn address(cells: Cells) -> *mut f32 {
    cells.as_ptr().cast::<f32>().cast_mut()
}

/// An output whose elements are divided among parallel tasks.
pub struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the elements are reachable only through methods whose callers promise not to share them.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// # Safety
    /// `len` elements at `start` must stay allocated during `'a`.
    pub unsafe fn from_raw(start: *mut f32, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// # Safety
    /// The caller must touch only elements that no other task touches.
    pub unsafe fn cells(&self) -> Cells<'_> {
        // SAFETY: the memory is borrowed for `'a`, and `Cell<f32>` has the layout of `f32`.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }

    /// # Safety
    /// Nothing else may touch these elements while the result lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [f32] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is in bounds, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

/// Calls `body` with the number and the elements of each chunk of `out`.
pub fn for_each_chunk(
    threads: usize,
    out: &mut [f32],
    size: usize,
    body: impl Fn(usize, &mut [f32]) + Sync,
) {
    let chunks = Blocks::of(out.len(), size);
    let out = Shared::new(out);
    run(threads, chunks.count(), |index| {
        let chunk = chunks.get(index);
        // SAFETY: chunks do not overlap, and each is one task.
        body(index, unsafe { out.part(chunk.start, chunk.len()) });
    });
}
