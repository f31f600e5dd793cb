//! The transforms of Winograd's F(4x4, 3x3) and F(2x2, 3x3), on one vector of channels.
//!
//! The first interpolate at 0, ±A, ±B and infinity. Points that are nearly reciprocal lose
//! less to rounding than the textbook ±1 and ±2.

use std::mem::MaybeUninit;

use remx_sdk::simd::{Simd, Vector};

const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;
/// The reciprocals of the Lagrange denominators at 0, ±A and ±B.
const SCALES: [f32; 3] = [1.0 / (AA * BB), 0.5 / (AA * (AA - BB)), 0.5 / (BB * (BB - AA))];

/// A linear map along one axis, which [`map_square`] applies along both.
pub trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Simd>(s: S, values: [S::Vector; FROM]) -> [S::Vector; TO];
}

/// From a window of the input to the points.
pub struct Input;
/// From a kernel to the points.
pub struct Weight;
/// From the points to a tile of the output.
pub struct Output;
/// The transpose of [`Output`].
pub struct OutputGradient;
/// The transpose of [`Weight`].
pub struct WeightGradient;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>(s: S, d: [S::Vector; 6]) -> [S::Vector; 6] {
        let (product, sum) = (s.splat(AA * BB), s.splat(-AA - BB));
        let (even_a, odd_a) = (d[2].mul_add(s.splat(-BB), d[4]), d[1].mul_add(s.splat(-BB), d[3]));
        let (even_b, odd_b) = (d[2].mul_add(s.splat(-AA), d[4]), d[1].mul_add(s.splat(-AA), d[3]));
        [
            d[0].mul_add(product, d[2].mul_add(sum, d[4])),
            odd_a.mul_add(s.splat(A), even_a),
            odd_a.mul_add(s.splat(-A), even_a),
            odd_b.mul_add(s.splat(B), even_b),
            odd_b.mul_add(s.splat(-B), even_b),
            d[1].mul_add(product, d[3].mul_add(sum, d[5])),
        ]
    }
}

impl Transform<3, 6> for Weight {
    #[inline(always)]
    fn line<S: Simd>(s: S, g: [S::Vector; 3]) -> [S::Vector; 6] {
        let [zero, a, minus_a, b, minus_b, _] =
            OutputGradient::line(s, [g[0], g[1], g[2], s.splat(0.0)]);
        let (at_a, at_b) = (s.splat(SCALES[1]), s.splat(SCALES[2]));
        [zero * s.splat(SCALES[0]), a * at_a, minus_a * at_a, b * at_b, minus_b * at_b, g[2]]
    }
}

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>(s: S, m: [S::Vector; 6]) -> [S::Vector; 4] {
        let (even_a, odd_a, even_b, odd_b) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
        [
            m[0] + even_a + even_b,
            odd_a.mul_add(s.splat(A), odd_b * s.splat(B)),
            even_a.mul_add(s.splat(AA), even_b * s.splat(BB)),
            odd_a.mul_add(s.splat(AA * A), odd_b.mul_add(s.splat(BB * B), m[5])),
        ]
    }
}

impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    fn line<S: Simd>(s: S, y: [S::Vector; 4]) -> [S::Vector; 6] {
        let (even_a, odd_a) = (y[2].mul_add(s.splat(AA), y[0]), y[3].mul_add(s.splat(AA), y[1]));
        let (even_b, odd_b) = (y[2].mul_add(s.splat(BB), y[0]), y[3].mul_add(s.splat(BB), y[1]));
        [
            y[0],
            odd_a.mul_add(s.splat(A), even_a),
            odd_a.mul_add(s.splat(-A), even_a),
            odd_b.mul_add(s.splat(B), even_b),
            odd_b.mul_add(s.splat(-B), even_b),
            y[3],
        ]
    }
}

impl Transform<6, 3> for WeightGradient {
    #[inline(always)]
    fn line<S: Simd>(s: S, u: [S::Vector; 6]) -> [S::Vector; 3] {
        let (at_a, at_b) = (s.splat(SCALES[1]), s.splat(SCALES[2]));
        let scaled =
            [u[0] * s.splat(SCALES[0]), u[1] * at_a, u[2] * at_a, u[3] * at_b, u[4] * at_b, u[5]];
        let [first, second, third, _] = <Output as Transform<6, 4>>::line(s, scaled);
        [first, second, third + u[5]]
    }
}

impl Transform<4, 4> for Input {
    #[inline(always)]
    fn line<S: Simd>(_: S, d: [S::Vector; 4]) -> [S::Vector; 4] {
        [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    }
}

impl Transform<3, 4> for Weight {
    #[inline(always)]
    fn line<S: Simd>(s: S, g: [S::Vector; 3]) -> [S::Vector; 4] {
        let (ends, half) = (g[0] + g[2], s.splat(0.5));
        [g[0], (ends + g[1]) * half, (ends - g[1]) * half, g[2]]
    }
}

impl Transform<4, 2> for Output {
    #[inline(always)]
    fn line<S: Simd>(_: S, m: [S::Vector; 4]) -> [S::Vector; 2] {
        [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]
    }
}

impl Transform<2, 4> for OutputGradient {
    #[inline(always)]
    fn line<S: Simd>(s: S, y: [S::Vector; 2]) -> [S::Vector; 4] {
        [y[0], y[0] + y[1], y[0] - y[1], s.splat(0.0) - y[1]]
    }
}

impl Transform<4, 3> for WeightGradient {
    #[inline(always)]
    fn line<S: Simd>(s: S, u: [S::Vector; 4]) -> [S::Vector; 3] {
        let (even, half) = (u[1] + u[2], s.splat(0.5));
        [even.mul_add(half, u[0]), (u[1] - u[2]) * half, even.mul_add(half, u[3])]
    }
}

/// Transforms a square of vectors. Both functions take a row and a column.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub fn map_square<S: Simd, T: Transform<FROM, TO>, const FROM: usize, const TO: usize>(
    s: S,
    read: impl Fn(usize, usize) -> S::Vector,
    mut write: impl FnMut(usize, usize, S::Vector),
) {
    let mut halfway = [const { MaybeUninit::uninit() }; FROM];
    for row in 0..FROM {
        let mut line = [s.splat(0.0); FROM];
        for column in 0..FROM {
            line[column] = read(row, column);
        }
        halfway[row].write(T::line(s, line));
    }
    for column in 0..TO {
        let mut line = [s.splat(0.0); FROM];
        for row in 0..FROM {
            // SAFETY: the first loop wrote every row.
            line[row] = unsafe { halfway[row].assume_init_ref()[column] };
        }
        let line = T::line(s, line);
        for row in 0..TO {
            write(row, column, line[row]);
        }
    }
}
