//! Random numbers that follow from seeds and positions, never from threads or timing.

use remx_sdk::Stream;
use remx_sdk::rand::{Rng, RngCore, SeedableRng};

pub fn stream<const N: usize>(key: [u64; N]) -> Stream {
    let mix = |state: u64, word: u64| Stream::seed_from_u64(state ^ word).next_u64();
    Stream::seed_from_u64(key.into_iter().fold(N as u64, mix))
}

/// Unlike `rand`'s own, these accept any limits.
pub trait Draw: Rng {
    fn between(&mut self, low: f32, high: f32) -> f32 {
        low + self.random::<f32>() * (high - low)
    }

    fn within(&mut self, reach: f32) -> f32 {
        self.between(-reach, reach)
    }

    fn chance(&mut self, probability: f32) -> bool {
        self.random::<f32>() < probability
    }
}

impl Draw for Stream {}
