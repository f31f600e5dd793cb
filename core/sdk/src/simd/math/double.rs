//! Elementary functions of `f64`, within a few units in the last place over the whole range.
//!
//! They have no call and no branch, so the compiler vectorises a plain loop over them. Nothing is
//! fused, so every instruction set gives the same bits. The polynomials are Chebyshev fits.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

/// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
const LN_2_HIGH: f64 = 2_977_044_471.0 / 4_294_967_296.0;
const LN_2_LOW: f64 = 1.9082149292705877e-10;
const FRACTION_BITS: u32 = 52;
/// Added to a small whole number, it leaves that number in the lowest bits.
const UNIT_IN_LAST_PLACE: f64 = (1u64 << FRACTION_BITS) as f64;
const EXPONENT_BIAS: f64 = 1023.0;

/// (e^r - 1 - r) / r^2 for |r| <= 0.35.
const EXP: [f64; 11] = [
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333325551,
    0.0013888888888883332,
    0.00019841269876840357,
    2.480158732699005e-5,
    2.755725286336732e-6,
    2.755727183153613e-7,
    2.5106262550879078e-8,
    2.0915433598076003e-9,
];
/// (2 atanh(s) / s - 2) / s^2 in s^2, for |s| <= 0.1717.
const LOG: [f64; 7] = [
    0.666666666666667,
    0.3999999999989819,
    0.28571428626570206,
    0.2222221103781659,
    0.18182896183483085,
    0.15331487235865734,
    0.14619343453512615,
];
/// erf(x) / x - 1 in x^2, for |x| <= 1.
const ERF_NEAR: [f64; 12] = [
    0.12837916709551256,
    -0.37612638903183543,
    0.11283791670945006,
    -0.02686617064323777,
    0.0052239776071164225,
    -0.0008548325975389692,
    0.00012055294904839707,
    -1.492473690741966e-5,
    1.6447424703317362e-6,
    -1.6208483801871705e-7,
    1.3720064546777686e-8,
    -7.795898827002142e-10,
];
/// (1 - erf(x)) e^(x^2) in (x - 3) / (x + 3), for x from 1 to 6.
const ERF_FAR: [f64; 15] = [
    0.17900115118138996,
    -0.32623356004303716,
    0.24560380171233195,
    -0.15011593650078744,
    0.07166583719774874,
    -0.024392499318273194,
    0.004269136347508256,
    0.0007077464443901538,
    -0.0005970623517093284,
    4.525472635483354e-5,
    6.406182073530546e-5,
    -1.284889451252353e-5,
    -8.008021319412685e-6,
    2.023603179641757e-6,
    1.2801900862962662e-6,
];

/// The lowest power comes first. Even and odd ones are summed apart, which halves the latency.
#[inline(always)]
pub fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let (square, mut sums) = (x * x, [coefficients[N - 1], coefficients[N - 2]]);
    for i in (0..N - 2).rev() {
        sums = [sums[1], sums[0] * square + coefficients[i]];
    }
    sums[0] * x + sums[1]
}

/// Rounds a number far below 2^51, by an addition that leaves no bits for a fraction.
#[inline(always)]
fn round(x: f64) -> f64 {
    (x + 1.5 * UNIT_IN_LAST_PLACE) - 1.5 * UNIT_IN_LAST_PLACE
}

/// 2^n for a whole n from -1022 to 1023.
#[inline(always)]
fn power_of_two(n: f64) -> f64 {
    f64::from_bits((n + (UNIT_IN_LAST_PLACE + EXPONENT_BIAS)).to_bits() << FRACTION_BITS)
}

/// The whole n and small p with e^x = 2^n (1 + p).
#[inline(always)]
fn split_exp(x: f64) -> (f64, f64) {
    let n = round(x * LOG2_E);
    let r = (x - n * LN_2_HIGH) - n * LN_2_LOW;
    (n, r * r * polynomial(r, EXP) + r)
}

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let (n, p) = split_exp(x.clamp(-746.0, 710.0));
    // Two steps reach both the subnormal numbers and infinity.
    let half = round(0.5 * n);
    (1.0 + p) * power_of_two(half) * power_of_two(n - half)
}

#[inline(always)]
pub fn exp_m1(x: f64) -> f64 {
    let (n, p) = split_exp(x.clamp(-40.0, 710.0));
    // Half of the result, because 2^n itself may overflow when the result does not.
    let scale = power_of_two(n - 1.0);
    let half = scale * p + (scale - 0.5);
    (if n == 0.0 { p } else { half + half }).copysign(x)
}

#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let is_subnormal = x < f64::MIN_POSITIVE;
    let normal = x * if is_subnormal { UNIT_IN_LAST_PLACE } else { 1.0 };
    let bias = EXPONENT_BIAS + if is_subnormal { f64::from(FRACTION_BITS) } else { 0.0 };
    // This carries into the exponent from the root of 2 on, so that 1 + f lies around 1.
    let least = FRAC_1_SQRT_2.to_bits();
    let bits = normal.to_bits().wrapping_add(1f64.to_bits() - least);
    let biased = f64::from_bits(bits >> FRACTION_BITS | UNIT_IN_LAST_PLACE.to_bits());
    let exponent = biased - (UNIT_IN_LAST_PLACE + bias);
    let f = f64::from_bits((bits & ((1 << FRACTION_BITS) - 1)) + least) - 1.0;

    // ln(1 + f) = 2 atanh(s), and 2 s = f - s f.
    let s = f / (2.0 + f);
    let small_terms = exponent * LN_2_LOW - s * (f - s * s * polynomial(s * s, LOG));
    let result = exponent * LN_2_HIGH + (f + small_terms);

    let special = if x < 0.0 { f64::NAN } else { x };
    let special = if x == 0.0 { f64::NEG_INFINITY } else { special };
    if (0.0 < x) & (x < f64::INFINITY) { result } else { special }
}

#[inline(always)]
pub fn ln_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    // The first-order effect of what the addition rounded away.
    let lost = (x - (sum - 1.0)) / sum;
    let result = ln(sum) + if (0.0 < sum) & (sum < UNIT_IN_LAST_PLACE) { lost } else { 0.0 };
    result.copysign(x)
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let (n, p) = split_exp(2.0 * x.abs().clamp(0.0, 20.0));
    let scale = power_of_two(n);
    let grown = scale * p + (scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub fn erf(x: f64) -> f64 {
    let size = x.abs().clamp(0.0, 6.0);
    let near = size * polynomial(size * size, ERF_NEAR) + size;
    let (n, p) = split_exp(-size * size);
    let tail = (1.0 + p) * power_of_two(n) * polynomial((size - 3.0) / (size + 3.0), ERF_FAR);
    (if size < 1.0 { near } else { 1.0 - tail }).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bit patterns from all over the range, a fine grid near zero, and the edges.
    fn samples() -> impl Iterator<Item = f64> {
        let edges = [1.0, 5e-324, 709.78, 709.79, 745.1, 745.2, f64::MAX, f64::INFINITY, f64::NAN];
        let patterns = (0..40_000).map(|i| f64::from_bits(i * (u64::MAX / 80_021)));
        let grid = (0..100_000).map(|i| (f64::from(i) / 3651.0).powi(2));
        patterns.chain(grid).chain(edges).flat_map(|x| [x, -x])
    }

    /// The reference's own error, of up to 2 units, is part of the allowance.
    #[test]
    fn functions_are_accurate_everywhere() {
        type Function = fn(f64) -> f64;
        let logistic = |x: f64| x.min(0.0).exp() / (1.0 + (-x.abs()).exp());
        let functions: [(&str, Function, Function, u64); 7] = [
            ("exp", exp, f64::exp, 1),
            // The system's differs from one platform to the next.
            ("exp_m1", exp_m1, libm::expm1, 2),
            ("ln", ln, f64::ln, 1),
            ("ln_1p", ln_1p, f64::ln_1p, 2),
            ("tanh", tanh, f64::tanh, 4),
            ("sigmoid", sigmoid, logistic, 4),
            ("erf", erf, libm::erf, 2),
        ];
        for (name, function, reference, ulps) in functions {
            for x in samples() {
                let (actual, expected) = (function(x), reference(x));
                let allowed = if expected.is_infinite() { 0 } else { ulps };
                let close = actual.to_bits().abs_diff(expected.to_bits()) <= allowed
                    || (actual.is_nan() && expected.is_nan());
                assert!(close, "{name}({x:e}) is {actual:e}, not {expected:e}");
            }
        }
    }
}
