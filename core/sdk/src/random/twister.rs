//! The Mersenne Twister, with distributions that give the numbers of MXNet's wheel. That was built
//! with GCC 4.8, whose integers and shuffles are not those of later versions.

use remx_abi::{DType, TwisterState};

use crate::Float;

const WORDS: usize = 624;
const OFFSET: usize = 397;
const WORD_VALUES: f64 = (1u64 << 32) as f64;

/// `std::mt19937`. It also serves `rand` and `rand_distr`.
#[repr(transparent)]
#[derive(Clone)]
pub struct Twister(TwisterState);

#[inline(always)]
fn temper(word: u32) -> u32 {
    let word = word ^ word >> 11;
    let word = word ^ (word << 7) & 0x9d2c_5680;
    let word = word ^ (word << 15) & 0xefc6_0000;
    word ^ word >> 18
}

#[inline(always)]
fn twist(words: &mut [u32; WORDS]) {
    #[inline(always)]
    fn renewed(own: u32, next: u32, far: u32) -> u32 {
        let joined = own & 0x8000_0000 | next & 0x7fff_ffff;
        far ^ joined >> 1 ^ (next & 1).wrapping_neg() & 0x9908_b0df
    }
    // No loop wraps around, so they vectorise.
    for i in 0..WORDS - OFFSET {
        words[i] = renewed(words[i], words[i + 1], words[i + OFFSET]);
    }
    for i in WORDS - OFFSET..WORDS - 1 {
        words[i] = renewed(words[i], words[i + 1], words[i + OFFSET - WORDS]);
    }
    words[WORDS - 1] = renewed(words[WORDS - 1], words[0], words[OFFSET - 1]);
}

impl Twister {
    pub fn new(seed: u32) -> Self {
        Self(TwisterState::new(seed))
    }

    /// How many words have been drawn since the seed.
    pub fn drawn(&self) -> u64 {
        self.0.drawn
    }

    #[inline(never)]
    fn refill(&mut self) {
        crate::vectorized!(_s => twist(&mut self.0.words));
    }

    /// The next words, untempered: at least one, and at most `count`.
    #[inline(always)]
    fn take(&mut self, count: usize) -> &[u32] {
        let start = (self.0.drawn % WORDS as u64) as usize;
        if start == 0 {
            self.refill();
        }
        let count = count.min(WORDS - start);
        self.0.drawn += count as u64;
        &self.0.words[start..start + count]
    }

    #[inline]
    pub fn word(&mut self) -> u32 {
        temper(self.take(1)[0])
    }

    /// Sets each element to a function of the next word. This is many times as fast as
    /// [`Twister::word`] if the function vectorises.
    #[inline]
    pub fn map_words<T>(&mut self, mut out: &mut [T], function: impl Fn(u32) -> T) {
        crate::vectorized!(_s => while !out.is_empty() {
            let words = self.take(out.len());
            let (part, rest) = std::mem::take(&mut out).split_at_mut(words.len());
            for (element, &word) in part.iter_mut().zip(words) {
                *element = function(temper(word));
            }
            out = rest;
        });
    }

    /// Passes over so many words.
    pub fn discard(&mut self, mut count: usize) {
        while count > 0 {
            count -= self.take(count).len();
        }
    }

    /// The `f32` that [`Twister::unit`] makes of a word.
    #[inline(always)]
    pub fn unit_of(word: u32) -> f32 {
        (word as f32 / WORD_VALUES as f32).min(1.0f32.next_down())
    }

    /// From 0 up to, but without, 1. An `f32` takes one word, and an `f64` two.
    #[inline]
    pub fn unit<T: Float>(&mut self) -> T {
        let low = self.word();
        if T::DTYPE == DType::F32 {
            return T::of(Self::unit_of(low).into());
        }
        let both = f64::from(low) + f64::from(self.word()) * WORD_VALUES;
        T::of((both / (WORD_VALUES * WORD_VALUES)).min(1.0f64.next_down()))
    }

    /// `std::uniform_real_distribution`, for limits in either order.
    pub fn between<T: Float>(&mut self, low: T, high: T) -> T {
        self.unit::<T>() * (high - low) + low
    }

    /// `std::bernoulli_distribution`.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.unit::<f64>() < probability
    }

    /// `std::uniform_int_distribution` from 0 up to, but without, `bound`, which must not be 0.
    pub fn below(&mut self, bound: usize) -> usize {
        let Ok(narrow) = u32::try_from(bound) else {
            return rand::Rng::random_range(self, 0..bound);
        };
        let words_per_value = u32::MAX / narrow;
        loop {
            let value = self.word() / words_per_value;
            if value < narrow {
                return value as usize;
            }
        }
    }

    /// The standard normal numbers of one `std::normal_distribution`. Marsaglia's polar method makes
    /// them in pairs, so two iterators give other numbers than one.
    pub fn normals<T: Float>(&mut self) -> impl Iterator<Item = T> {
        std::iter::repeat_with(|| self.normal_pair()).flatten()
    }

    /// The first of [`Twister::normals`].
    pub fn normal<T: Float>(&mut self) -> T {
        self.normal_pair()[0]
    }

    fn normal_pair<T: Float>(&mut self) -> [T; 2] {
        let two = T::of(2.0);
        loop {
            let [x, y] = [(); 2].map(|()| two * self.unit::<T>() - T::one());
            let square = x * x + y * y;
            if square > T::zero() && square <= T::one() {
                let stretch = (-two * square.ln() / square).sqrt();
                return [y * stretch, x * stretch];
            }
        }
    }

    /// `std::shuffle`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.below(last + 1));
        }
    }
}

impl rand::RngCore for Twister {
    fn next_u32(&mut self) -> u32 {
        self.word()
    }

    fn next_u64(&mut self) -> u64 {
        rand::rand_core::impls::next_u64_via_u32(self)
    }

    fn fill_bytes(&mut self, bytes: &mut [u8]) {
        rand::rand_core::impls::fill_bytes_via_next(self, bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::Twister;

    /// The C++ standard requires this of `std::mt19937`.
    #[test]
    fn the_ten_thousandth_word_of_the_default_seed_is_the_standards() {
        let mut twister = Twister::new(5489);
        twister.discard(9999);
        assert_eq!(twister.word(), 4_123_659_995);
    }

    #[test]
    fn blocks_of_any_length_are_the_single_words() {
        let (mut blocks, mut single, mut lengths) =
            (Twister::new(1), Twister::new(1), Twister::new(2));
        for _ in 0..100 {
            let mut words = vec![0; lengths.below(1500)];
            blocks.map_words(&mut words, |word| word);
            assert!(words.iter().all(|&word| word == single.word()));
        }
    }

    #[test]
    fn no_word_rounds_up_to_one() {
        assert!(Twister::unit_of(u32::MAX) < 1.0);
    }
}
