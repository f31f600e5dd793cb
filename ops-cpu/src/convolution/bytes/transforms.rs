//! Winograd's transforms without rounding, on pairs of `i16` and sums of `i32`.
//!
//! They interpolate at 0, ±1, ±2 and infinity. Data grows at most 100 times and weights 144 times, so
//! bytes stay within 16 bits. The sums may wrap around, which spoils only bits that a result lacks.

use remx_sdk::simd::{Simd, Vector};

use crate::convolution::winograd::Arithmetic;
use crate::convolution::winograd::transforms::Transform;

/// Multiplying by this divides a multiple of 9 by 9, modulo 2^32.
const NINTH: i32 = 0x38e3_8e39;

pub struct Exact;
pub struct Input;
pub struct Weight;
pub struct Output;

impl Exact {
    /// In place of fractions, small tiles give 4 times their results, and large ones 9 * 64 times.
    const fn spare_bits(tile: usize) -> i32 {
        if tile == 2 { 2 } else { 6 }
    }

    /// Whether tiles of this side give every result up to that magnitude.
    pub fn holds(tile: usize, magnitude: i64) -> bool {
        magnitude < 1 << (31 - Self::spare_bits(tile))
    }
}

impl Arithmetic for Exact {
    const OF_INTEGERS: bool = true;
    type Input = Input;
    type Weight = Weight;
    type Output = Output;

    #[inline(always)]
    fn result<S: Simd, const TILE: usize>(s: S, sum: S::Vector) -> S::Vector {
        let factor = if TILE == 2 { 1 } else { NINTH };
        sum.mul_add_integers(factor, s.splat(0.0)).shift_integers(Self::spare_bits(TILE))
    }
}

/// The sum of pairs, each times its factor.
#[inline(always)]
fn combine<S: Simd, const N: usize>(s: S, factors: [i16; N], pairs: [S::Vector; N]) -> S::Vector {
    let mut sum = s.splat(0.0);
    for i in 0..N {
        sum = s.mul_add_pairs(pairs[i], factors[i], sum);
    }
    sum
}

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>(s: S, d: [S::Vector; 6]) -> [S::Vector; 6] {
        let (even_1, odd_1) = (s.mul_add_pairs(d[2], -4, d[4]), s.mul_add_pairs(d[1], -4, d[3]));
        let (even_2, odd_2) = (s.mul_add_pairs(d[2], -1, d[4]), s.mul_add_pairs(d[1], -1, d[3]));
        [
            s.mul_add_pairs(s.mul_add_pairs(d[2], -1, d[0]), 4, even_2),
            s.mul_add_pairs(odd_1, 1, even_1),
            s.mul_add_pairs(odd_1, -1, even_1),
            s.mul_add_pairs(odd_2, 2, even_2),
            s.mul_add_pairs(odd_2, -2, even_2),
            s.mul_add_pairs(odd_2, -4, s.mul_add_pairs(d[3], -1, d[5])),
        ]
    }
}

impl Transform<3, 6> for Weight {
    #[inline(always)]
    fn line<S: Simd>(s: S, g: [S::Vector; 3]) -> [S::Vector; 6] {
        [
            combine(s, [6, 0, 0], g),
            combine(s, [-4, -4, -4], g),
            combine(s, [-4, 4, -4], g),
            combine(s, [1, 2, 4], g),
            combine(s, [1, -2, 4], g),
            // A quarter of its share, to stay in range. The output's transform makes up for that.
            combine(s, [0, 0, 6], g),
        ]
    }
}

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>(_: S, m: [S::Vector; 6]) -> [S::Vector; 4] {
        let (even_1, odd_1) = (m[2].mul_add_integers(1, m[1]), m[2].mul_add_integers(-1, m[1]));
        let (even_2, odd_2) = (m[4].mul_add_integers(1, m[3]), m[4].mul_add_integers(-1, m[3]));
        [
            even_2.mul_add_integers(1, even_1.mul_add_integers(1, m[0])),
            odd_2.mul_add_integers(2, odd_1),
            even_2.mul_add_integers(4, even_1),
            odd_2.mul_add_integers(8, m[5].mul_add_integers(4, odd_1)),
        ]
    }
}

impl Transform<4, 4> for Input {
    #[inline(always)]
    fn line<S: Simd>(s: S, d: [S::Vector; 4]) -> [S::Vector; 4] {
        [
            combine(s, [1, 0, -1, 0], d),
            combine(s, [0, 1, 1, 0], d),
            combine(s, [0, -1, 1, 0], d),
            combine(s, [0, 1, 0, -1], d),
        ]
    }
}

impl Transform<3, 4> for Weight {
    #[inline(always)]
    fn line<S: Simd>(s: S, g: [S::Vector; 3]) -> [S::Vector; 4] {
        [
            combine(s, [2, 0, 0], g),
            combine(s, [1, 1, 1], g),
            combine(s, [1, -1, 1], g),
            combine(s, [0, 0, 2], g),
        ]
    }
}

impl Transform<4, 2> for Output {
    #[inline(always)]
    fn line<S: Simd>(_: S, m: [S::Vector; 4]) -> [S::Vector; 2] {
        [
            m[2].mul_add_integers(1, m[1].mul_add_integers(1, m[0])),
            m[3].mul_add_integers(-1, m[2].mul_add_integers(-1, m[1])),
        ]
    }
}
