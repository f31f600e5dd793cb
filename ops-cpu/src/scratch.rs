//! Working memory that each thread keeps between kernels.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// The values in one cache line.
pub const LINE: usize = 16;
/// Larger buffers go back to the allocator, so that an idle thread holds little.
const LARGEST_KEPT: usize = 1 << 20;

thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

/// A buffer that starts on a cache line and holds whatever its last user left.
pub struct Scratch {
    buffer: Vec<f32>,
    start: usize,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Self {
        let needed = len + LINE;
        let take = |spare: &RefCell<Vec<_>>| spare.borrow_mut().pop();
        let spare = (needed <= LARGEST_KEPT).then(|| SPARE.try_with(take).ok()?).flatten();
        let buffer =
            spare.filter(|buffer| buffer.len() >= needed).unwrap_or_else(|| vec![0.0; needed]);
        let start = (buffer.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE;
        Self { buffer, start, len }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.buffer.len() <= LARGEST_KEPT {
            // While the thread is exiting there is no list, and the buffer is freed.
            let _ =
                SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.buffer)));
        }
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..][..self.len]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.len]
    }
}

/// A distance between rows of `len` values that spreads them over all sets of a cache.
pub fn spread(len: usize) -> usize {
    (len.div_ceil(LINE) | 1) * LINE
}
