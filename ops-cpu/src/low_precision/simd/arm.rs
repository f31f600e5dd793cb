//! NEON's dot product, `sdot`. Stable Rust has no intrinsic for it.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use remx_sdk::simd::{Level, Simd};

use super::extensions::is_allowed;
use super::registers::{bits, vector};
use super::{ByteUnit, Unit};
use crate::low_precision::{Kind, VECTORS};

pub(super) fn has_unit(level: Level, kind: Kind) -> bool {
    is_allowed("dotprod")
        && matches!((level, kind), (Level::Neon(_), Kind::Bytes))
        && is_aarch64_feature_detected!("dotprod")
}

/// Both data and weights are signed.
#[derive(Clone, Copy)]
pub struct DotProduct<S>(S);

impl<S> DotProduct<S> {
    /// # Safety
    /// The CPU must have it.
    pub unsafe fn new(simd: S) -> Self {
        Self(simd)
    }
}

impl<S: Simd> Unit for DotProduct<S> {
    type Simd = S;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        #[inline(never)]
        fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the CPU has it.
        unsafe { with_features(kernel) }
    }

    #[inline(always)]
    fn add_products(self, sums: S::Vector, [data, weights]: [S::Vector; 2]) -> S::Vector {
        let mut sums: float32x4_t = bits(sums);
        // SAFETY: as above, and it touches only these registers.
        unsafe {
            asm!(
                "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                inout(vreg) sums,
                in(vreg) bits::<float32x4_t, _>(weights),
                in(vreg) bits::<float32x4_t, _>(data),
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        vector(self.0, sums)
    }

    #[inline(always)]
    fn add_splat_products(self, sums: S::Vector, [data, weights]: [S::Vector; 2]) -> S::Vector {
        let mut sums: float32x4_t = bits(sums);
        // SAFETY: as above.
        unsafe {
            asm!(
                "sdot {:v}.4s, {:v}.16b, {:v}.4b[0]",
                inout(vreg) sums,
                in(vreg) bits::<float32x4_t, _>(weights),
                in(vreg) vgetq_lane_f32::<0>(bits(data)),
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        vector(self.0, sums)
    }
}

impl<S: Simd> ByteUnit for DotProduct<S> {
    #[inline(always)]
    unsafe fn read_bits(self, from: *const u8, count: usize) -> S::Vector {
        // SAFETY: the caller vouches for `count` bytes, and the array has room for them.
        unsafe {
            if count == 16 {
                return vector(self.0, vld1q_u8(from));
            }
            let mut bytes = [0u8; 16];
            match count {
                8 => from.copy_to_nonoverlapping(bytes.as_mut_ptr(), 8),
                _ => from.copy_to_nonoverlapping(bytes.as_mut_ptr(), count),
            }
            vector(self.0, vld1q_u8(bytes.as_ptr()))
        }
    }

    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [S::Vector; 4]) -> [S::Vector; VECTORS] {
        // SAFETY: every aarch64 CPU has the instructions.
        unsafe {
            let (a, b, c, d) = (bits(a), bits(b), bits(c), bits(d));
            let low =
                (vreinterpretq_u16_u8(vzip1q_u8(a, b)), vreinterpretq_u16_u8(vzip1q_u8(c, d)));
            let high =
                (vreinterpretq_u16_u8(vzip2q_u8(a, b)), vreinterpretq_u16_u8(vzip2q_u8(c, d)));
            [
                vector(self.0, vzip1q_u16(low.0, low.1)),
                vector(self.0, vzip2q_u16(low.0, low.1)),
                vector(self.0, vzip1q_u16(high.0, high.1)),
                vector(self.0, vzip2q_u16(high.0, high.1)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn write_rounded(self, [a, b, c, d]: [S::Vector; VECTORS], to: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `count` bytes, and the register has as many.
        unsafe {
            let whole = |value| vreinterpretq_u16_s32(vcvtnq_s32_f32(bits::<_, S::Vector>(value)));
            let halves = |low, high| vreinterpretq_u8_u16(vuzp1q_u16(whole(low), whole(high)));
            let bytes = vuzp1q_u8(halves(a, b), halves(c, d));
            match count {
                16 => vst1q_u8(to, bytes),
                8 => vst1_u8(to, vget_low_u8(bytes)),
                _ => to.copy_from_nonoverlapping((&raw const bytes).cast(), count),
            }
        }
    }
}
