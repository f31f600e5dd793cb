//! A loop over rows, compiled for AVX2 where the CPU has it.

use remx_sdk::prelude::*;

/// Replaces each element of `out` by `formula` of itself and of the operands' elements.
#[inline]
pub fn update<T: Float, const N: usize>(
    out: &mut [T],
    operands: [&[T]; N],
    formula: impl Fn(T, [T; N]) -> T,
) {
    #[cfg(target_arch = "x86_64")]
    if T::DTYPE == DType::F32 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { update_with_avx2(out, operands, formula) };
    }
    update_inline(out, operands, formula)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn update_with_avx2<T: Float, const N: usize>(
    out: &mut [T],
    operands: [&[T]; N],
    formula: impl Fn(T, [T; N]) -> T,
) {
    update_inline(out, operands, formula)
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
