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

/// Blanks a run of `values`, or makes a few of them huge, infinite or NaN.
pub fn add_hard_values(rng: &mut SmallRng, values: &mut [f32]) {
    let hard = pick(rng, &[0.0, 0.0, 1e5, -1e9, 1e30, f32::NEG_INFINITY, f32::NAN]);
    if hard == 0.0 {
        let start = rng.random_range(0..values.len());
        values[start..].fill(0.0);
    }
    for _ in 0..3 {
        values[rng.random_range(0..values.len())] = hard;
    }
}

/// Each value may be off by a small part of its bound, which is the size of what defines it.
pub fn assert_within(actual: &[f32], expected: &[f32], bounds: &[f32], case: impl std::fmt::Debug) {
    for (at, ((&got, &wanted), bound)) in actual.iter().zip(expected).zip(bounds).enumerate() {
        let is_close = got == wanted
            || got.is_nan() && wanted.is_nan()
            || wanted.is_finite() && (got - wanted).abs() <= 1e-4 * bound;
        assert!(is_close, "{got}, not {wanted}, at {at} of {case:?}");
    }
}
