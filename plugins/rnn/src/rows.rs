//! Arithmetic on rows, in forms that the compiler turns into vector code.

use std::f32::consts::LOG2_E;

use remx_sdk::prelude::*;
use remx_sdk::simd::math::double;
use remx_sdk::simd::vectorized;

/// Replaces each element of `out` by `formula` of itself and of the operands' elements.
#[inline]
pub fn update<T: Float, const N: usize>(
    out: &mut [T],
    operands: [&[T]; N],
    formula: impl Fn(T, [T; N]) -> T,
) {
    vectorized!(_s => update_inline(out, operands, formula))
}

#[inline(always)]
fn update_inline<T: Float, const N: usize>(
    out: &mut [T],
    mut operands: [&[T]; N],
    formula: impl Fn(T, [T; N]) -> T,
) {
    for operand in &mut operands {
        *operand = &operand[..out.len()];
    }
    for index in 0..out.len() {
        let mut elements = [T::zero(); N];
        for (element, operand) in elements.iter_mut().zip(&operands) {
            *element = operand[index];
        }
        out[index] = formula(out[index], elements);
    }
}

/// `e^x - 1` without a call or a branch. It saturates short of overflow, and keeps NaN.
#[inline(always)]
fn exp_m1_single(x: f32) -> f32 {
    /// ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    /// Adding this rounds to a whole number, and leaves a biased exponent in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0 + 127.0;
    /// Taylor's series of `(e^r - 1 - r) / r^2`, highest power first.
    const SERIES: [f32; 5] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];

    let x = x.clamp(-80.0, 80.0);
    let rounded = x * LOG2_E + ROUNDER;
    let (exponent, power) = (rounded - ROUNDER, f32::from_bits(rounded.to_bits() << 23));
    let rest = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    let mut series = 1.0 / 5040.0;
    for coefficient in SERIES {
        series = series * rest + coefficient;
    }
    power * (series * rest * rest + rest) + (power - 1.0)
}

#[inline(always)]
pub fn sigmoid<T: Float>(x: T) -> T {
    match T::DTYPE {
        DType::F32 => T::of((2.0 + exp_m1_single(-x.as_f64() as f32)).recip().into()),
        _ => T::of(double::sigmoid(x.as_f64())),
    }
}

#[inline(always)]
pub fn tanh<T: Float>(x: T) -> T {
    if T::DTYPE != DType::F32 {
        return T::of(double::tanh(x.as_f64()));
    }
    let grown = exp_m1_single(2.0 * x.as_f64() as f32);
    T::of((grown / (grown + 2.0)).into())
}
