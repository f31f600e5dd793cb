//! Seeded inputs for the property tests.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub fn seeded() -> SmallRng {
    SmallRng::seed_from_u64(7)
}

pub fn pick<T: Copy>(rng: &mut SmallRng, choices: &[T]) -> T {
    choices[rng.random_range(0..choices.len())]
}

/// Values whose sums of products are exact in any order, so that results can be compared exactly.
pub fn small_integers(rng: &mut SmallRng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-3..=3) as f32).collect()
}
