//! The Mersenne Twister, with distributions that give the numbers of MXNet's wheel. That was built
//! with GCC 4.8, whose integers and shuffles are not those of later versions.

use remx_abi::{DType, TwisterState};

use crate::Float;

const WORDS: usize = 624;
const OFFSET: usize = 397;
const WORD_VALUES: f64 = (1u64 << 32) as f64;
/// How many numbers the methods for many of them make at a time.
const RUN: usize = 128;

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

#[inline(always)]
fn unit_of_two([low, high]: [u32; 2]) -> f64 {
    let both = f64::from(low) + f64::from(high) * WORD_VALUES;
    (both / (WORD_VALUES * WORD_VALUES)).min(1.0f64.next_down())
}

/// A point of Marsaglia's polar method. It is used only if it is inside the unit circle.
#[derive(Clone, Copy, Default)]
struct Point<T> {
    x: T,
    y: T,
    square: T,
}

impl<T: Float> Point<T> {
    fn new(units: [T; 2]) -> Self {
        let [x, y] = units.map(|unit| T::of(2.0) * unit - T::one());
        Self { x, y, square: x * x + y * y }
    }

    fn is_inside(self) -> bool {
        (self.square > T::zero()) & (self.square <= T::one())
    }

    fn normals(self) -> [T; 2] {
        let stretch = (T::of(-2.0) * self.square.ln() / self.square).sqrt();
        [self.y * stretch, self.x * stretch]
    }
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
        T::of(unit_of_two([low, self.word()]))
    }

    /// Sets each element to a function of the next [`Twister::unit`], as fast as [`Twister::map_words`].
    pub fn map_units<T: Float>(&mut self, out: &mut [T], function: impl Fn(T) -> T) {
        if T::DTYPE == DType::F32 {
            return self.map_words(out, move |word| function(T::of(Self::unit_of(word).into())));
        }
        let mut pairs = [[0; 2]; RUN];
        for out in out.chunks_mut(RUN) {
            self.map_words(pairs[..out.len()].as_flattened_mut(), |word| word);
            crate::vectorized!(_s => for (out, &pair) in out.iter_mut().zip(&pairs) {
                *out = function(T::of(unit_of_two(pair)));
            });
        }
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
        loop {
            let point = Point::new([self.unit(), self.unit()]);
            if point.is_inside() {
                return point.normals();
            }
        }
    }

    /// Calls `body` with the index and the numbers of each of the next `count` pairs of
    /// [`Twister::normals`]. It is several times as fast, since no rejection is a branch.
    pub fn normal_pairs<T: Float>(&mut self, count: usize, mut body: impl FnMut(usize, [T; 2])) {
        const FEWEST: usize = 8;
        let mut done = 0;
        while count - done >= FEWEST {
            let (mut units, mut inside) = ([[T::zero(); 2]; RUN], [Point::default(); RUN]);
            // Even if all are accepted, no word is drawn in vain.
            let (units, mut found) = (&mut units[..RUN.min(count - done)], 0);
            self.map_units(units.as_flattened_mut(), |unit| unit);
            for point in units.iter().copied().map(Point::new) {
                inside[found] = point;
                found += usize::from(point.is_inside());
            }
            (done..).zip(&inside[..found]).for_each(|(index, point)| body(index, point.normals()));
            done += found;
        }
        (done..count).for_each(|index| body(index, self.normal_pair()));
    }

    /// `std::shuffle`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        // As `below`, on words that are drawn together. Each item takes at least one.
        let (mut last, narrow, mut words) = (1, items.len().min(u32::MAX as usize), [0; RUN]);
        while last < narrow {
            let words = &mut words[..RUN.min(narrow - last)];
            self.map_words(words, |word| word);
            for &word in &*words {
                let place = (word / (u32::MAX / (last as u32 + 1))) as usize;
                if place <= last {
                    items.swap(last, place);
                    last += 1;
                }
            }
        }
        for last in last..items.len() {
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
    fn many_numbers_at_once_are_those_drawn_one_by_one() {
        fn check<T: crate::Float>(count: usize) {
            let (mut many, mut single) = (Twister::new(3), Twister::new(3));
            let mut units = vec![T::zero(); count];
            many.map_units(&mut units, |unit| unit);
            assert!(units.iter().all(|&unit| unit == single.unit()));
            many.normal_pairs::<T>(count, |_, pair| assert_eq!(pair, single.normal_pair()));
            let mut expected = units.clone();
            (1..count).for_each(|last| expected.swap(last, single.below(last + 1)));
            many.shuffle(&mut units);
            assert!(units == expected && many.drawn() == single.drawn());
        }
        for count in [0, 1, 8, 129, 200_000] {
            check::<f32>(count);
            check::<f64>(count);
        }
    }

    #[test]
    fn no_word_rounds_up_to_one() {
        assert!(Twister::unit_of(u32::MAX) < 1.0);
    }
}
