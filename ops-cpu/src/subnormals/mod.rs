//! Products take subnormal numbers as zero, since many CPUs multiply them a hundred times slower.
//!
//! The compiler assumes the default mode, so it may compute a scalar on either side of a switch. It
//! moves no load or store across one, so arithmetic on arrays stays on its side. No index or length
//! may be derived from a float under a guard.

mod simd;

use std::marker::PhantomData;

/// Puts the thread's mode back when it is dropped.
pub struct Flushing {
    former: usize,
    /// It belongs to its thread.
    _here: PhantomData<*const ()>,
}

/// Until the result is dropped, this thread flushes subnormal operands and results to zero, and so do
/// the [tasks](crate::tasks::run) that it starts.
#[must_use]
pub fn flush() -> Flushing {
    let former = simd::mode();
    if former & simd::FLUSH != simd::FLUSH {
        // SAFETY: it changes only values below the least normal one, until the guard is dropped.
        unsafe { simd::set_mode(former | simd::FLUSH) };
    }
    Flushing { former, _here: PhantomData }
}

pub fn are_flushed() -> bool {
    simd::mode() & simd::FLUSH != 0
}

impl Drop for Flushing {
    fn drop(&mut self) {
        if self.former & simd::FLUSH != simd::FLUSH {
            // SAFETY: the thread has had this mode.
            unsafe { simd::set_mode(self.former) };
        }
    }
}
