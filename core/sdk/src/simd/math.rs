//! Elementary functions on vectors, within a few units in the last place over the whole range.
//!
//! The polynomials are minimax fits on the stated intervals, lowest power first.

pub mod double;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E, SQRT_2};

use super::{MAX_LANES, Simd, Vector};

/// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
/// 2^23: added to a small whole number, it leaves that number in the lowest bits.
const UNIT_IN_LAST_PLACE: f32 = 8_388_608.0;
const EXPONENT_BIAS: f32 = 127.0;
/// The bits of pi / 2 in parts. Up to the angle below, a count of quarter turns times any part but
/// the last is exact.
const QUARTER_TURN: [u32; 5] = [0x3fc9_0000, 0x39fd_a000, 0x33a2_2000, 0x2c34_6000, 0x248d_3132];
const LARGEST_REDUCED_ANGLE: f32 = 8192.0;

/// (e^r - 1 - r) / r^2 for |r| <= 0.35.
const EXP: [f32; 5] = [0.49999994, 0.16666515, 0.04166845, 0.008369424, 0.0013813821];
/// (ln(1 + f) - f + f^2 / 2) / f^3 for 1 + f between the square roots of 1/2 and 2.
const LOG: [f32; 8] = [
    0.33333316,
    -0.2500081,
    0.20002297,
    -0.16624501,
    0.14180912,
    -0.13129024,
    0.12883796,
    -0.078615576,
];
/// (sin(r) / r - 1) / r^2 in r^2, for |r| <= 0.79.
const SIN: [f32; 3] = [-0.16666655, 0.008332151, -0.00019513516];
/// (cos(r) - 1 + r^2 / 2) / r^4 in r^2, for |r| <= 0.79.
const COS: [f32; 3] = [0.041666646, -0.0013887278, 2.442878e-5];
/// erf(x) / x - 1 in x^2, for |x| <= 1.
const ERF_NEAR: [f32; 7] =
    [0.12837917, -0.37612626, 0.112836, -0.026854444, 0.005189535, -0.0008020841, 7.889119e-5];
/// log2(1 - erf(x)) in x - 1, for x from 1 to 4.
const ERF_FAR: [f32; 8] = [
    -2.6684167,
    -3.807225,
    -1.2163527,
    -0.059932537,
    0.014428056,
    -0.002836106,
    0.0003868411,
    -2.603901e-5,
];
/// -2^r for |r| <= 0.5, as closely as the tail of erf needs it.
const ERF_POWER: [f32; 6] =
    [-1.0000001, -LN_2, -0.24022107, -0.05550357, -0.009676032, -0.0013390863];

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(s: S, x: S::Vector, coefficients: [f32; N]) -> S::Vector {
    let mut value = s.splat(coefficients[N - 1]);
    for i in (0..N - 1).rev() {
        value = value.mul_add(x, s.splat(coefficients[i]));
    }
    value
}

#[inline(always)]
pub fn abs<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    x ^ sign_bit(s, x)
}

#[inline(always)]
pub fn sign_bit<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    x & s.splat(-0.0)
}

/// Keeps NaN.
#[inline(always)]
fn clamp<S: Simd>(s: S, x: S::Vector, low: f32, high: f32) -> S::Vector {
    s.splat(high).min_or(s.splat(low).max_or(x))
}

/// Rounds a number far below 2^22, by an addition that leaves no bits for a fraction.
#[inline(always)]
fn round_product<S: Simd>(s: S, x: S::Vector, factor: f32) -> S::Vector {
    let shift = s.splat(1.5 * UNIT_IN_LAST_PLACE);
    x.mul_add(s.splat(factor), shift) - shift
}

/// 2^n for a whole n from -126 to 127, and 0 for -127.
#[inline(always)]
fn power_of_two<S: Simd>(s: S, n: S::Vector) -> S::Vector {
    (n + s.splat(UNIT_IN_LAST_PLACE + EXPONENT_BIAS)).shift_into_exponent()
}

/// [`Simd::scale`] in two steps, which reach both the subnormal numbers and infinity.
#[inline(always)]
pub fn scale<S: Simd>(s: S, x: S::Vector, n: S::Vector) -> S::Vector {
    let half = round_product(s, n, 0.5);
    x * power_of_two(s, half) * power_of_two(s, n - half)
}

/// The whole n and small p with e^x = 2^n (1 + p).
#[inline(always)]
fn split_exp<S: Simd>(s: S, x: S::Vector) -> (S::Vector, S::Vector) {
    let n = round_product(s, x, LOG2_E);
    let r = n.mul_add(s.splat(-LN_2_LOW), n.mul_add(s.splat(-LN_2_HIGH), x));
    (n, (r * r).mul_add(polynomial(s, r, EXP), r))
}

#[inline(always)]
pub fn exp<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (n, p) = split_exp(s, clamp(s, x, -105.0, 89.0));
    s.scale(p + s.splat(1.0), n)
}

/// As [`exp`], where `x` is not positive. Subnormal results may become 0.
#[inline(always)]
pub fn exp_of_negative<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (n, p) = split_exp(s, s.splat(-88.0).max_or(x));
    let scale = power_of_two(s, n);
    p.mul_add(scale, scale)
}

#[inline(always)]
pub fn exp_m1<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (n, p) = split_exp(s, clamp(s, x, -20.0, 89.0));
    // Half of the result, because 2^n itself may overflow when the result does not.
    let scale = power_of_two(s, n - s.splat(1.0));
    let half = scale.mul_add(p, scale - s.splat(0.5));
    Vector::select(n.eq(s.splat(0.0)), p | sign_bit(s, x), half + half)
}

#[inline(always)]
pub fn ln<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (one, unit) = (s.splat(1.0), s.splat(UNIT_IN_LAST_PLACE));
    let subnormal = x.lt(s.splat(f32::MIN_POSITIVE));
    let normal = Vector::select(subnormal, x * unit, x);
    let bias = Vector::select(subnormal, s.splat(EXPONENT_BIAS + 23.0), s.splat(EXPONENT_BIAS));
    let exponent = (normal.shift_out_exponent() | unit) - (unit + bias);
    let mantissa = (normal & s.splat(f32::from_bits((1 << 23) - 1))) | one;

    let large = s.splat(SQRT_2).lt(mantissa);
    let exponent = Vector::select(large, exponent + one, exponent);
    let f = Vector::select(large, mantissa * s.splat(0.5), mantissa) - one;
    ln_of_parts(s, x, exponent, f)
}

/// The logarithm of `x`, which is 2^exponent (1 + f) if it is positive and finite.
#[inline(always)]
fn ln_of_parts<S: Simd>(s: S, x: S::Vector, exponent: S::Vector, f: S::Vector) -> S::Vector {
    let zero = s.splat(0.0);
    let curve = f.mul_add(polynomial(s, f, LOG), s.splat(-0.5));
    let small_terms = (f * f).mul_add(curve, exponent * s.splat(LN_2_LOW));
    let result = exponent.mul_add(s.splat(LN_2_HIGH), f + small_terms);

    let special = Vector::select(x.lt(zero), s.splat(f32::NAN), x);
    let special = Vector::select(x.eq(zero), s.splat(f32::NEG_INFINITY), special);
    Vector::select(zero.lt(x) & x.lt(s.splat(f32::INFINITY)), result, special)
}

#[inline(always)]
pub fn ln_1p<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (sum, unit) = (s.splat(1.0) + x, s.splat(UNIT_IN_LAST_PLACE));
    let biased = (sum * s.splat(FRAC_1_SQRT_2)).shift_out_exponent() | unit;
    let exponent = biased - (unit + s.splat(EXPONENT_BIAS - 1.0));
    // f comes from x, and not from the rounded sum. 2^-exponent itself may be subnormal.
    let scale = power_of_two(s, s.splat(2.0) - exponent);
    let f = x.mul_add(scale, scale - s.splat(4.0)) * s.splat(0.25);
    ln_of_parts(s, sum, exponent, f) | sign_bit(s, x)
}

#[inline(always)]
pub fn tanh<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let size = s.splat(10.0).min_or(abs(s, x));
    let (n, p) = split_exp(s, size + size);
    let scale = power_of_two(s, n);
    let grown = scale.mul_add(p, scale - s.splat(1.0));
    (grown / (grown + s.splat(2.0))) | sign_bit(s, x)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (one, small) = (s.splat(1.0), exp(s, x | s.splat(-0.0)));
    <S::Vector>::select(x.lt(s.splat(0.0)), small, one) / (one + small)
}

#[inline(always)]
pub fn erf<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    let (one, size) = (s.splat(1.0), s.splat(4.0).min_or(abs(s, x)));
    let near = size.mul_add(polynomial(s, size * size, ERF_NEAR), size);
    let tail = polynomial(s, size - one, ERF_FAR);
    let n = round_product(s, tail, 1.0);
    let far = polynomial(s, tail - n, ERF_POWER).mul_add(power_of_two(s, n), one);
    <S::Vector>::select(size.lt(one), near, far) | sign_bit(s, x)
}

/// The sine of `angle` plus some quarter turns, for an angle that is not negative.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn turned_sine<S: Simd>(s: S, angle: S::Vector, quarter_turns: f32) -> S::Vector {
    let (one, half) = (s.splat(1.0), s.splat(0.5));
    let (n, mut r) = (round_product(s, angle, FRAC_2_PI), angle);
    for i in 0..QUARTER_TURN.len() {
        r = n.mul_add(s.splat(-f32::from_bits(QUARTER_TURN[i])), r);
    }
    let square = r * r;
    let sine = (r * square).mul_add(polynomial(s, square, SIN), r);
    let cosine = square.mul_add(square.mul_add(polynomial(s, square, COS), s.splat(-0.5)), one);
    let half_turns = (n + s.splat(quarter_turns)) * half;
    let value = Vector::select(half_turns.eq(half_turns.floor()), sine, cosine);
    let turns = half_turns * half;
    Vector::select((turns - turns.floor()).lt(half), value, value ^ s.splat(-0.0))
}

/// Replaces the results for the rare angles that are too large to be reduced in float32.
#[inline(always)]
fn mend_large<S: Simd>(s: S, x: S::Vector, result: S::Vector, exact: fn(f32) -> f32) -> S::Vector {
    let is_large = s.splat(LARGEST_REDUCED_ANGLE).lt(abs(s, x));
    if <S::Vector>::select(is_large, s.splat(1.0), s.splat(0.0)).sum() == 0.0 {
        return result;
    }
    let mut lanes = [0.0; MAX_LANES];
    s.store(x, &mut lanes);
    lanes[..S::LANES].iter_mut().for_each(|lane| *lane = exact(*lane));
    Vector::select(is_large, s.load(&lanes), result)
}

#[inline(always)]
pub fn sin<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    mend_large(s, x, turned_sine(s, abs(s, x), 0.0) ^ sign_bit(s, x), f32::sin)
}

#[inline(always)]
pub fn cos<S: Simd>(s: S, x: S::Vector) -> S::Vector {
    mend_large(s, x, turned_sine(s, abs(s, x), 1.0), f32::cos)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{Level, vectorized};

    /// Bit patterns from all over the range, a fine grid near zero, quarter turns, and the edges.
    fn samples() -> Vec<f32> {
        let edges = [
            0.0,
            1.0,
            1e-45,
            f32::MIN_POSITIVE,
            88.72283,
            88.72284,
            103.97,
            f32::MAX,
            f32::INFINITY,
            f32::NAN,
        ];
        let patterns = (0..1u32 << 31).step_by(20_011).map(f32::from_bits);
        let grid = (0..110_000).map(|i| i as f32 / 997.0);
        let roots = (1..6000).map(|i| (f64::from(i) * std::f64::consts::FRAC_PI_2) as f32);
        patterns.chain(grid).chain(roots).chain(edges).flat_map(|x| [x, -x]).collect()
    }

    fn assert_close(name: &str, x: f32, actual: f32, exact: f64, ulps: u32) {
        let expected = exact as f32;
        let close = match expected {
            _ if expected.is_nan() => actual.is_nan(),
            _ if exact == 0.0 || expected.is_infinite() => actual.to_bits() == expected.to_bits(),
            _ => actual.to_bits().abs_diff(expected.to_bits()) <= ulps,
        };
        assert!(close, "{name}({x:e}) is {actual:e}, not {expected:e}");
    }

    /// The series e^(-x^2) * sum of (2x^2)^n x / (2n + 1)!!, whose terms have one sign.
    fn exact_erf(x: f64) -> f64 {
        let x = x.clamp(-5.0, 5.0);
        let terms = (1..100).scan(x, |term, n| {
            *term *= 2.0 * x * x / f64::from(2 * n + 1);
            (term.abs() > 1e-100).then_some(*term)
        });
        terms.fold(x, |sum, term| sum + term) * (-x * x).exp() * std::f64::consts::FRAC_2_SQRT_PI
    }

    macro_rules! check {
        ($($function:ident within $ulps:literal of $exact:expr;)*) => {
            let inputs = samples();
            $(
                let exact: Vec<f64> = inputs.iter().map(|&x| $exact(f64::from(x))).collect();
                for level in Level::all() {
                    let mut outputs = inputs.clone();
                    vectorized!(level, s => for chunk in outputs.chunks_mut(level.lanes()) {
                        s.store($function(s, s.load(chunk)), chunk);
                    });
                    for ((&x, &actual), &exact) in inputs.iter().zip(&outputs).zip(&exact) {
                        assert_close(stringify!($function), x, actual, exact, $ulps);
                    }
                }
            )*
        };
    }

    #[test]
    fn functions_are_accurate_everywhere() {
        check! {
            exp within 1 of f64::exp;
            exp_m1 within 2 of f64::exp_m1;
            ln within 1 of f64::ln;
            ln_1p within 2 of f64::ln_1p;
            tanh within 3 of f64::tanh;
            sigmoid within 3 of |x: f64| 1.0 / (1.0 + (-x).exp());
            sin within 2 of f64::sin;
            cos within 2 of f64::cos;
            erf within 2 of exact_erf;
        }
    }
}
