//! The rarer functions of `f32`, without a call or a branch.
//!
//! They are computed in `f64`, which has digits and range to spare for the textbook formulas. So
//! their operands must be `f32` values, and their results be rounded to that.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LOG2_E, LOG10_E, PI, SQRT_2};

use remx_sdk::simd::math::double::{exp, exp_m1, ln, ln_1p, polynomial};

/// atan(t) / t in t^2, for |t| <= tan(pi / 8). It is a Chebyshev fit.
const ATAN: [f64; 7] = [
    0.9999999999783765,
    -0.33333332096528895,
    0.1999988377323016,
    -0.14281586455512274,
    0.11040460424915557,
    -0.08456029383539528,
    0.04707002731990736,
];
/// From here on the hyperbolic functions overflow in `f32`.
const HUGE: f64 = 100.0;

#[inline(always)]
pub fn pow(base: f64, exponent: f64) -> f64 {
    let is_one = (exponent == 0.0) | (base.abs() == 1.0);
    let size = exp(if is_one { 0.0 } else { exponent * ln(base.abs()) });
    let is_whole = exponent.trunc() == exponent;
    let is_odd = is_whole & ((0.5 * exponent).trunc() != 0.5 * exponent);
    let power = if is_odd { size.copysign(base) } else { size };
    if !is_whole & (base < 0.0) & (base > f64::NEG_INFINITY) { f64::NAN } else { power }
}

#[inline(always)]
pub fn hypot(a: f64, b: f64) -> f64 {
    let length = (a * a + b * b).sqrt();
    if a.is_infinite() | b.is_infinite() { f64::INFINITY } else { length }
}

#[inline(always)]
pub fn cbrt(x: f64) -> f64 {
    exp(ln(x.abs()) * (1.0 / 3.0)).copysign(x)
}

#[inline(always)]
pub fn log2(x: f64) -> f64 {
    ln(x) * LOG2_E
}

#[inline(always)]
pub fn log10(x: f64) -> f64 {
    ln(x) * LOG10_E
}

#[inline(always)]
pub fn atan2(y: f64, x: f64) -> f64 {
    // Two infinities become equal numbers, and two zeros have the ratio 0.
    let (rise, run) = (y.abs().clamp(0.0, 1e100), x.abs().clamp(1e-100, 1e100));
    let is_steep = rise > run;
    let (less, more) = if is_steep { (run, rise) } else { (rise, run) };
    let is_far = less > (SQRT_2 - 1.0) * more;
    let t = (if is_far { less - more } else { less }) / (if is_far { less + more } else { more });
    let angle = t * polynomial(t * t, ATAN) + if is_far { FRAC_PI_4 } else { 0.0 };
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    (if x.is_sign_negative() { PI - angle } else { angle }).copysign(y)
}

#[inline(always)]
pub fn asin(x: f64) -> f64 {
    atan2(x, (1.0 - x * x).sqrt())
}

#[inline(always)]
pub fn acos(x: f64) -> f64 {
    atan2((1.0 - x * x).sqrt(), x)
}

#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let grown = exp_m1(x.abs().clamp(0.0, HUGE));
    (0.5 * (grown + grown / (grown + 1.0))).copysign(x)
}

#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let grown = exp(x.clamp(-HUGE, HUGE));
    0.5 * (grown + grown.recip())
}

#[inline(always)]
pub fn asinh(x: f64) -> f64 {
    let result = ln_1p(x.abs() + x * x / (1.0 + (1.0 + x * x).sqrt())).copysign(x);
    if x.is_infinite() { x } else { result }
}

#[inline(always)]
pub fn acosh(x: f64) -> f64 {
    let result = ln(x + (x * x - 1.0).sqrt());
    if x < 1.0 { f64::NAN } else { result }
}

#[inline(always)]
pub fn atanh(x: f64) -> f64 {
    (0.5 * ln_1p(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_rounds_to(name: &str, operands: &[f64], actual: f64, exact: f64) {
        let (actual, expected) = (actual as f32, exact as f32);
        let allowed = u32::from(f64::from(expected) != exact);
        let close = actual.to_bits().abs_diff(expected.to_bits()) <= allowed
            || (actual.is_nan() && expected.is_nan());
        assert!(close, "{name}{operands:?} is {actual:e}, not {expected:e}");
    }

    /// Every so many bit patterns, and the edges.
    fn samples(step: usize) -> impl Iterator<Item = f64> + Clone {
        let edges = [0.5, 1f32.next_down(), 1.0, 1f32.next_up(), 2.0, 3.0, 8.0, 89.4, 1000.0];
        let patterns = (0..1u32 << 31).step_by(step).map(f32::from_bits);
        let all = patterns.chain(edges).chain([1e-45, f32::MAX, f32::INFINITY, f32::NAN]);
        all.flat_map(|x| [x, -x]).map(f64::from)
    }

    #[test]
    fn results_are_within_one_unit_and_exact_where_they_can_be() {
        macro_rules! check {
            ($operands:tt: $($function:ident = $exact:expr),*) => {$(
                check!(@one $operands $function $exact);
            )*};
            (@one ($($x:ident),*) $function:ident $exact:expr) => {
                assert_rounds_to(stringify!($function), &[$($x),*], $function($($x),*), $exact($($x),*))
            };
        }
        for x in samples(100_003) {
            check!((x): cbrt = f64::cbrt, log2 = f64::log2, log10 = f64::log10, asin = f64::asin,
                acos = f64::acos, sinh = f64::sinh, cosh = f64::cosh, asinh = f64::asinh,
                acosh = f64::acosh, atanh = f64::atanh);
        }
        for (x, y) in samples(9_000_011).flat_map(|x| samples(9_000_011).map(move |y| (x, y))) {
            check!((x, y): pow = f64::powf, atan2 = f64::atan2, hypot = f64::hypot);
        }
    }
}
