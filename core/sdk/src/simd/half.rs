//! Conversion of many float16 and bfloat16 values at once.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::{Level, vectorized};

/// A float of 16 bits. Both slices of a conversion must have one length.
pub trait Half: Copy {
    fn widen(from: &[Self], to: &mut [f32]);

    /// Rounds to the nearest value, with ties to even.
    fn narrow(from: &[f32], to: &mut [Self]);
}

/// Runs `convert` on blocks of eight if the CPU has F16C, and returns how many values that covers.
/// The `half` crate makes a call for each block.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn in_blocks<A, B>(from: &[A], to: &mut [B], convert: impl Fn(&[A; 8], &mut [B; 8])) -> usize {
    use super::Simd;
    if !matches!(Level::current(), Level::Avx2(_) | Level::Avx512(_)) {
        return 0;
    }
    let Some(avx2) = super::avx2::Avx2::detect() else { return 0 };
    let (from, to) = (from.as_chunks().0, to.as_chunks_mut().0);
    avx2.enter(
        #[inline(always)]
        || {
            for (from, to) in from.iter().zip(to) {
                convert(from, to);
            }
        },
    );
    8 * from.len()
}

/// Runs `convert` on blocks of eight, and returns how many values that covers. The `half` crate takes
/// the instructions only where the CPU also has arithmetic on float16, which they do not need.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn in_blocks<A, B>(from: &[A], to: &mut [B], convert: impl Fn(&[A; 8], &mut [B; 8])) -> usize {
    if !matches!(Level::current(), Level::Neon(_)) {
        return 0;
    }
    let (from, to) = (from.as_chunks().0, to.as_chunks_mut().0);
    from.iter().zip(to).for_each(|(from, to)| convert(from, to));
    8 * from.len()
}

impl Half for f16 {
    fn widen(from: &[Self], to: &mut [f32]) {
        assert_eq!(from.len(), to.len());
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let done = 0;
        #[cfg(target_arch = "aarch64")]
        let done = in_blocks(from, to, |from, to| {
            use std::arch::aarch64::*;
            // SAFETY: the CPU has the instructions, and both blocks have eight values.
            unsafe {
                let (low, high): (float32x4_t, float32x4_t);
                std::arch::asm!(
                    "fcvtl {low:v}.4s, {halves:v}.4h",
                    "fcvtl2 {high:v}.4s, {halves:v}.8h",
                    halves = in(vreg) vld1q_u16(from.as_ptr().cast()),
                    low = out(vreg) low,
                    high = lateout(vreg) high,
                    options(pure, nomem, nostack),
                );
                vst1q_f32(to.as_mut_ptr(), low);
                vst1q_f32(to.as_mut_ptr().add(4), high);
            }
        });
        #[cfg(target_arch = "x86_64")]
        let done = in_blocks(from, to, |from, to| {
            use std::arch::x86_64::*;
            // SAFETY: the CPU has the instruction, and both blocks have eight values.
            unsafe {
                _mm256_storeu_ps(
                    to.as_mut_ptr(),
                    _mm256_cvtph_ps(_mm_loadu_si128(from.as_ptr().cast())),
                )
            }
        });
        from[done..].convert_to_f32_slice(&mut to[done..]);
    }

    fn narrow(from: &[f32], to: &mut [Self]) {
        assert_eq!(from.len(), to.len());
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let done = 0;
        #[cfg(target_arch = "aarch64")]
        let done = in_blocks(from, to, |from, to| {
            use std::arch::aarch64::*;
            // SAFETY: the CPU has the instructions, and both blocks have eight values.
            unsafe {
                let halves: uint16x8_t;
                std::arch::asm!(
                    "fcvtn {halves:v}.4h, {low:v}.4s",
                    "fcvtn2 {halves:v}.8h, {high:v}.4s",
                    low = in(vreg) vld1q_f32(from.as_ptr()),
                    high = in(vreg) vld1q_f32(from.as_ptr().add(4)),
                    halves = out(vreg) halves,
                    options(pure, nomem, nostack),
                );
                vst1q_u16(to.as_mut_ptr().cast(), halves);
            }
        });
        #[cfg(target_arch = "x86_64")]
        let done = in_blocks(from, to, |from, to| {
            use std::arch::x86_64::*;
            // SAFETY: the CPU has the instruction, and both blocks have eight values.
            unsafe {
                let halves =
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.as_ptr()));
                _mm_storeu_si128(to.as_mut_ptr().cast(), halves)
            }
        });
        to[done..].convert_from_f32_slice(&from[done..]);
    }
}

impl Half for bf16 {
    fn widen(from: &[Self], to: &mut [f32]) {
        assert_eq!(from.len(), to.len());
        vectorized!(_s => for (to, from) in to.iter_mut().zip(from) {
            *to = f32::from_bits(u32::from(from.to_bits()) << 16);
        })
    }

    fn narrow(from: &[f32], to: &mut [Self]) {
        assert_eq!(from.len(), to.len());
        vectorized!(_s => for (to, from) in to.iter_mut().zip(from) {
            let bits = from.to_bits();
            let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
            // Rounding would carry a NaN with few bits over to infinity.
            *to = Self::from_bits(((if from.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16);
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<H: Half + Into<f32>>(from_bits: fn(u16) -> H, round: fn(f32) -> H) {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        let (all, mut wide) = (Vec::from_iter((3..=u16::MAX).map(from_bits)), vec![0.0; 65533]);
        H::widen(&all, &mut wide);
        assert!(all.iter().zip(&wide).all(|(&half, &wide)| same(half.into(), wide)));
        let ties = wide.windows(2).map(|pair| pair[0] / 2.0 + pair[1] / 2.0);
        let values: Vec<f32> =
            (0..=u32::MAX).step_by(65_521).map(f32::from_bits).chain(ties).collect();
        let mut narrow = vec![all[0]; values.len()];
        H::narrow(&values, &mut narrow);
        assert!(values.iter().zip(narrow).all(|(&x, half)| same(round(x).into(), half.into())));
    }

    #[test]
    fn slices_convert_as_single_values_do() {
        check(f16::from_bits, f16::from_f32);
        check(bf16::from_bits, bf16::from_f32);
    }
}
