mod lent;
mod twister;

use rand::SeedableRng;
pub use twister::Twister;

use crate::parallel;

/// A generator for `rand` and `rand_distr`.
pub type Stream = rand_xoshiro::Xoshiro256PlusPlus;

/// Random numbers of one call's own. They follow from the seed, never from the thread count, and
/// leave MXNet's sequence as it is. [`Call::draw_in_parts`](crate::Call::draw_in_parts) draws from that.
#[derive(Clone, Copy, Debug)]
pub struct Random {
    pub(crate) key: [u64; 2],
}

impl Random {
    /// How many elements [`Random::fill`] takes from one stream.
    pub const BLOCK: usize = 4096;

    /// The seed and the number of the draw, for a generator of the kernel's own.
    pub fn key(&self) -> [u64; 2] {
        self.key
    }

    /// One of many independent streams. Number them by the data, not by the thread.
    pub fn stream(&self, number: usize) -> Stream {
        let mixed = [self.key[0], self.key[1], number as u64].into_iter().fold(0, |state, word| {
            rand::RngCore::next_u64(&mut Stream::seed_from_u64(state ^ word))
        });
        Stream::seed_from_u64(mixed)
    }

    /// Sets each element to `sample(stream, index)`, in parallel.
    pub fn fill<T: Send>(&self, out: &mut [T], sample: impl Fn(&mut Stream, usize) -> T + Sync) {
        parallel::rows(out, Self::BLOCK, 4 * Self::BLOCK, |block, elements| {
            let mut stream = self.stream(block);
            for (offset, element) in elements.iter_mut().enumerate() {
                *element = sample(&mut stream, block * Self::BLOCK + offset);
            }
        });
    }
}
