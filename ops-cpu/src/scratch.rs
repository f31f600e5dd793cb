//! Working memory that each thread keeps between kernels.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use remx_sdk::arrays::Array;
use remx_sdk::{DType, Device, Spec, scratch};

/// The values in one cache line.
pub const LINE: usize = 16;
/// Larger buffers come from the host's pool and go back there, so that an idle thread holds little.
const LARGEST_KEPT: usize = 1 << 18;

thread_local!(static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) });

fn list_address() -> usize {
    SPARE.try_with(|spare| std::ptr::from_ref(spare).addr()).unwrap_or(0)
}

/// A buffer that starts on a cache line and holds whatever its last user left.
pub struct Scratch {
    start: NonNull<f32>,
    len: usize,
    owner: Owner,
}

enum Owner {
    /// With the [`list_address`] of the thread that it belongs to.
    Thread(Vec<f32>, usize),
    Host {
        _array: Array,
    },
}

// SAFETY: it owns its values, like a `Vec`.
unsafe impl Send for Scratch {}
// SAFETY: as above.
unsafe impl Sync for Scratch {}

impl Scratch {
    pub fn new(len: usize) -> Self {
        if len > LARGEST_KEPT {
            return Self::lasting(len);
        }
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
        Self::in_vector(spare.unwrap_or_default(), len)
    }

    /// One that is no larger than it must be.
    pub fn lasting(len: usize) -> Self {
        // Unit tests have no host.
        if cfg!(test) {
            return Self::in_vector(Vec::new(), len);
        }
        let array = Array::allocate(&Spec::new(&[len + LINE], DType::F32), Device::CPU);
        let (start, _array) = array
            .and_then(|array| Ok((array.data()?, array)))
            .unwrap_or_else(|error| error.unwind());
        Self::aligned(start.cast(), len, Owner::Host { _array })
    }

    fn in_vector(mut buffer: Vec<f32>, len: usize) -> Self {
        if buffer.len() < len + LINE {
            buffer = scratch::filled(0.0, len + LINE);
        }
        Self::aligned(buffer.as_mut_ptr(), len, Owner::Thread(buffer, list_address()))
    }

    /// The owner has a line more than `len` values at `start`.
    fn aligned(start: *mut f32, len: usize, owner: Owner) -> Self {
        let start = start.wrapping_add((start.addr() / size_of::<f32>()).wrapping_neg() % LINE);
        Self { start: NonNull::new(start).expect("memory has an address"), len, owner }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Buffers that workers make and the caller drops would pile up in the caller's list.
        if let Owner::Thread(buffer, list) = &mut self.owner
            && *list == list_address()
        {
            // While the thread is exiting there is no list, and the buffer is freed.
            let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(buffer)));
        }
    }
}

impl Deref for Scratch {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the owner keeps that many initialised values there.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: as above, and nothing else reaches them.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// A distance between rows of `len` values that spreads them over all sets of a cache.
pub fn spread(len: usize) -> usize {
    (len.div_ceil(LINE) | 1) * LINE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_only_its_own_buffers() {
        drop((Scratch::new(8), std::thread::spawn(|| Scratch::new(8)).join()));
        assert_eq!(SPARE.with_borrow(Vec::len), 1);
    }
}
