//! NEON, which every aarch64 CPU has: four lanes, thirty-two registers.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{SQUARE, Sealed, Simd, Vector, intrinsics, operators, with_numbers};

#[derive(Clone, Copy, Debug)]
pub struct Neon(());

impl Neon {
    pub fn detect() -> Option<Self> {
        cfg!(target_feature = "neon").then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x4(float32x4_t);

impl Sealed for Neon {}
with_numbers!([] F32x4);

impl Simd for Neon {
    type Vector = F32x4;
    const LANES: usize = 4;
    const TILE_VECTORS: usize = 4;
    /// The instructions that multiply four bytes are an extension.
    const INTEGERS_PER_LANE: usize = 2;

    /// Out of line, so that the caller's values do not compete for the registers.
    #[inline(never)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 = F32x4(vdupq_n_f32(value));
        fn mul_add_pairs(self, x: F32x4, factor: i16, addend: F32x4) -> F32x4 =
            F32x4(vreinterpretq_f32_s16(vmlaq_n_s16(addend.pairs(), x.pairs(), factor)));
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> F32x4 {
        // SAFETY: the caller vouches for the memory.
        unsafe { F32x4(vld1q_f32(from)) }
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const f32, count: usize) -> F32x4 {
        // SAFETY: each case reads `count` values.
        unsafe {
            let zeros = vdup_n_f32(0.0);
            F32x4(match count {
                0 => vcombine_f32(zeros, zeros),
                1 => vcombine_f32(vld1_lane_f32::<0>(from, zeros), zeros),
                2 => vcombine_f32(vld1_f32(from), zeros),
                3 => vcombine_f32(vld1_f32(from), vld1_lane_f32::<0>(from.add(2), zeros)),
                _ => vld1q_f32(from),
            })
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> F32x4 {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let bytes = vreinterpret_u8_u32(vdup_n_u32(from.cast::<u32>().read_unaligned()));
            let halves = match is_signed {
                true => vmovl_s8(vreinterpret_s8_u8(bytes)),
                false => vreinterpretq_s16_u16(vmovl_u8(bytes)),
            };
            F32x4(vcvtq_f32_s32(vmovl_s16(vget_low_s16(halves))))
        }
    }

    #[inline(always)]
    unsafe fn transpose_square(
        self,
        from: *const f32,
        from_step: usize,
        to: *mut f32,
        to_step: usize,
    ) {
        for row in [0, SQUARE / 2] {
            for column in [0, SQUARE / 2] {
                // SAFETY: every access is inside the two squares.
                unsafe {
                    let from = from.add(row * from_step + column);
                    let to = to.add(column * to_step + row);
                    let even = self.read(from).interleave(self.read(from.add(2 * from_step)));
                    let from = from.add(from_step);
                    let odd = self.read(from).interleave(self.read(from.add(2 * from_step)));
                    let ((a, b), (c, d)) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
                    a.write(to);
                    b.write(to.add(to_step));
                    c.write(to.add(2 * to_step));
                    d.write(to.add(3 * to_step));
                }
            }
        }
    }
}

operators!(F32x4: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

macro_rules! bit_operators {
    ($($operator:ident $name:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for F32x4 {
            type Output = Self;
            intrinsics! {
                fn $name(self, other: Self) -> Self =
                    Self::from_bits($intrinsic(self.bits(), other.bits()));
            }
        }
    )*};
}

bit_operators!(BitAnd bitand vandq_u32, BitOr bitor vorrq_u32, BitXor bitxor veorq_u32);

/// The bytes of the first `i16` of each lane, and then those of the second.
const FIRSTS_THEN_SECONDS: [u8; 16] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];

impl F32x4 {
    intrinsics! {
        fn bits(self) -> uint32x4_t = vreinterpretq_u32_f32(self.0);
        fn from_bits(bits: uint32x4_t) -> Self = Self(vreinterpretq_f32_u32(bits));
        fn integers(self) -> int32x4_t = vreinterpretq_s32_f32(self.0);
        fn from_integers(integers: int32x4_t) -> Self = Self(vreinterpretq_f32_s32(integers));
        fn first_lane(self) -> f32 = vgetq_lane_f32::<0>(self.0);
        fn pairs(self) -> int16x8_t = vreinterpretq_s16_f32(self.0);
        fn unzip_pairs(self) -> int16x8_t = vreinterpretq_s16_u8(
            vqtbl1q_u8(vreinterpretq_u8_f32(self.0), vld1q_u8(FIRSTS_THEN_SECONDS.as_ptr())));
    }
}

impl Vector for F32x4 {
    type Simd = Neon;
    type Mask = Self;

    #[inline(always)]
    fn simd(self) -> Neon {
        Neon(())
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { vst1q_f32(to, self.0) }
    }

    #[inline(always)]
    unsafe fn write_first(self, mut to: *mut f32, count: usize) {
        // SAFETY: the pieces add up to `count` values.
        unsafe {
            let mut rest = vget_low_f32(self.0);
            if count & 2 != 0 {
                vst1_f32(to, rest);
                (rest, to) = (vget_high_f32(self.0), to.add(2));
            }
            if count & 1 != 0 {
                vst1_lane_f32::<0>(to, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8) {
        let s = self.simd();
        // The instruction saturates, but what only an `i64` holds is a multiple of 256.
        let is_long = s.splat(-(i32::MIN as f32)).le(self) & self.lt(s.splat(-(i64::MIN as f32)));
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let halves = vmovn_s32(vbicq_s32(vcvtq_s32_f32(self.0), is_long.integers()));
            let bytes = vmovn_s16(vcombine_s16(halves, halves));
            to.cast::<u32>().write_unaligned(vget_lane_u32::<0>(vreinterpret_u32_s8(bytes)))
        }
    }

    #[inline(always)]
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self {
        let (data, weights) = (data.unzip_pairs(), weights.unzip_pairs());
        // SAFETY: a vector of this type exists only once its instructions are detected.
        unsafe {
            let sums = vmlal_s16(self.integers(), vget_low_s16(data), vget_low_s16(weights));
            Self::from_integers(vmlal_high_s16(sums, data, weights))
        }
    }

    // A tile unzips its weights once, which leaves two instructions for each sum.
    #[inline(always)]
    unsafe fn add_splat_integer_products(mut self, splat: Self, weights: Self) -> Self {
        // SAFETY: every CPU with NEON has the instructions, which touch only these registers.
        unsafe {
            asm!(
                "smlal {sums:v}.4s, {weights:v}.4h, {data:v}.h[0]",
                "smlal2 {sums:v}.4s, {weights:v}.8h, {data:v}.h[1]",
                sums = inout(vreg) self.0,
                weights = in(vreg) weights.unzip_pairs(),
                data = in(vreg_low16) splat.first_lane(),
                options(pure, nomem, nostack, preserves_flags),
            )
        };
        self
    }

    #[inline(always)]
    fn splat_mul_add(self, factor: Self, addend: Self) -> Self {
        let mut number = self.first_lane();
        // Hides the load, which would else become `ld1r` and take a turn from the multipliers.
        // SAFETY: it has no instruction.
        unsafe {
            asm!("/* {:s} */", inout(vreg) number, options(pure, nomem, nostack, preserves_flags))
        };
        self.simd().splat(number).mul_add(factor, addend)
    }

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(vfmaq_f32(addend.0, self.0, factor.0));
        fn mul_add_integers(self, factor: i32, addend: Self) -> Self =
            Self::from_integers(vmlaq_n_s32(addend.integers(), self.integers(), factor));
        fn shift_integers(self, bits: i32) -> Self =
            Self::from_integers(vshlq_s32(self.integers(), vdupq_n_s32(-bits)));
        fn max_integers(self, other: Self) -> Self =
            Self::from_integers(vmaxq_s32(self.integers(), other.integers()));
        fn convert_integers(self) -> Self = Self(vcvtq_f32_s32(self.integers()));
        fn abs(self) -> Self = Self(vabsq_f32(self.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f32(self.0));
        fn round_ties_even(self) -> Self = Self(vrndnq_f32(self.0));
        fn floor(self) -> Self = Self(vrndmq_f32(self.0));
        fn ceil(self) -> Self = Self(vrndpq_f32(self.0));
        fn trunc(self) -> Self = Self(vrndq_f32(self.0));
        // `fmin` and `fminnm` treat both operands alike, whichever is NaN.
        fn min_or(self, other: Self) -> Self =
            Self(vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0));
        fn max_or(self, other: Self) -> Self =
            Self(vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0));
        fn lt(self, other: Self) -> Self = Self::from_bits(vcltq_f32(self.0, other.0));
        fn le(self, other: Self) -> Self = Self::from_bits(vcleq_f32(self.0, other.0));
        fn eq(self, other: Self) -> Self = Self::from_bits(vceqq_f32(self.0, other.0));
        fn ne(self, other: Self) -> Self = Self::from_bits(vmvnq_u32(vceqq_f32(self.0, other.0)));
        fn select(mask: Self, if_set: Self, if_clear: Self) -> Self =
            Self(vbslq_f32(mask.bits(), if_set.0, if_clear.0));
        fn shift_into_exponent(self) -> Self = Self::from_bits(vshlq_n_u32::<23>(self.bits()));
        fn shift_out_exponent(self) -> Self = Self::from_bits(vshrq_n_u32::<23>(self.bits()));
        fn deinterleave(self, next: Self) -> (Self, Self) =
            (Self(vuzp1q_f32(self.0, next.0)), Self(vuzp2q_f32(self.0, next.0)));
        fn interleave(self, odd: Self) -> (Self, Self) =
            (Self(vzip1q_f32(self.0, odd.0)), Self(vzip2q_f32(self.0, odd.0)));
        fn sum(self) -> f32 = vaddvq_f32(self.0);
    }
}
