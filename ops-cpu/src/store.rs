//! Writing large outputs past the caches.

use remx_sdk::simd::{Simd, Vector, store_fence};

/// An output of this many bytes would push its own start out of the caches.
const STREAMED_BYTES: usize = 12 << 20;

/// How a task writes its part of an output. Dropping it makes the writes visible to other threads.
pub struct Store {
    streams: bool,
}

impl Store {
    /// A large output goes straight to memory, which spares reading its old contents.
    pub fn for_output(values: usize) -> Self {
        Self { streams: values >= STREAMED_BYTES / size_of::<f32>() }
    }

    pub fn streams(&self) -> bool {
        self.streams
    }

    /// Fills `out` with the vectors that `from` gives for each position.
    #[inline(always)]
    pub fn fill<S: Simd>(&self, s: S, out: &mut [f32], from: impl Fn(usize) -> S::Vector) {
        let whole = out.len() / S::LANES * S::LANES;
        let streams = self.streams && out.as_ptr().addr().is_multiple_of(size_of::<S::Vector>());
        for at in (0..whole).step_by(S::LANES) {
            // SAFETY: there is a whole vector at `at`, and it is aligned if it is streamed.
            unsafe {
                let (value, to) = (from(at), out.as_mut_ptr().add(at));
                if streams { value.stream(to) } else { value.write(to) }
            }
        }
        if whole < out.len() {
            s.store(from(whole), &mut out[whole..]);
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.streams {
            store_fence();
        }
    }
}
