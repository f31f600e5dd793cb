//! AVX-512 (F and DQ): sixteen lanes, thirty-two registers.

use std::arch::x86_64::*;

use super::avx2::{Avx2, transpose_8x8};
use super::{Sealed, Simd, Vector, intrinsics, operators, with_numbers};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
        (present && Avx2::detect().is_some()).then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x16(__m512);

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Sealed for Avx512 {}
with_numbers!([] F32x16);

impl Simd for Avx512 {
    type Vector = F32x16;
    const LANES: usize = 16;
    const TILE_VECTORS: usize = 4;
    const INTEGERS_PER_LANE: usize = 4;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512dq,avx2,fma,f16c")]
        fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the features were detected.
        unsafe { with_features(kernel) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 = F32x16(_mm512_set1_ps(value));
        fn scale(self, x: F32x16, n: F32x16) -> F32x16 = F32x16(_mm512_scalef_ps(x.0, n.0));
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> F32x16 {
        // SAFETY: the caller vouches for the memory.
        unsafe { F32x16(_mm512_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const f32, count: usize) -> F32x16 {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        unsafe { F32x16(_mm512_maskz_loadu_ps(first_lanes(count), from)) }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> F32x16 {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let bytes = _mm_loadu_si128(from.cast());
            let wide =
                if is_signed { _mm512_cvtepi8_epi32(bytes) } else { _mm512_cvtepu8_epi32(bytes) };
            F32x16(_mm512_cvtepi32_ps(wide))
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
        // SAFETY: the caller vouches for the memory, and `self` for the instructions.
        unsafe { transpose_8x8(from, from_step, to, to_step) }
    }
}

operators!(F32x16: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps,
    Div div _mm512_div_ps, BitAnd bitand _mm512_and_ps, BitOr bitor _mm512_or_ps,
    BitXor bitxor _mm512_xor_ps);

impl F32x16 {
    // Positions 0 to 15 are lanes of `self`, and 16 to 31 lanes of `other`.
    intrinsics! {
        fn pick(self, other: Self, positions: [i32; 16]) -> Self =
            Self(_mm512_permutex2var_ps(self.0, _mm512_loadu_epi32(positions.as_ptr()), other.0));
    }
}

impl Vector for F32x16 {
    type Simd = Avx512;
    type Mask = __mmask16;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        Avx512(())
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_stream_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn write_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(count), self.0) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(_mm512_cvttps_epi32(self.0))) }
    }

    #[inline(always)]
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self {
        // In assembly, because the intrinsic is not inlined into code for CPUs that may lack VNNI.
        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn vpdpbusd(mut sums: __m512, unsigned: __m512, signed: __m512) -> __m512 {
            // SAFETY: the caller's promise.
            unsafe {
                std::arch::asm!("vpdpbusd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) unsigned,
                    in(zmm_reg) signed, options(pure, nomem, nostack, preserves_flags));
            }
            sums
        }
        // SAFETY: the caller has checked for VNNI.
        Self(unsafe { vpdpbusd(self.0, data.0, weights.0) })
    }

    #[inline(always)]
    fn deinterleave(self, next: Self) -> (Self, Self) {
        (
            self.pick(next, [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]),
            self.pick(next, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]),
        )
    }

    #[inline(always)]
    fn interleave(self, odd: Self) -> (Self, Self) {
        (
            self.pick(odd, [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23]),
            self.pick(odd, [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31]),
        )
    }

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        fn mul_add_integers(self, factor: i32, addend: Self) -> Self = {
            let product = _mm512_mullo_epi32(_mm512_castps_si512(self.0), _mm512_set1_epi32(factor));
            Self(_mm512_castsi512_ps(_mm512_add_epi32(product, _mm512_castps_si512(addend.0))))
        };
        fn shift_integers(self, bits: i32) -> Self = Self(_mm512_castsi512_ps(
            _mm512_sra_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(bits))));
        fn max_integers(self, other: Self) -> Self = Self(_mm512_castsi512_ps(
            _mm512_max_epi32(_mm512_castps_si512(self.0), _mm512_castps_si512(other.0))));
        fn convert_integers(self) -> Self = Self(_mm512_cvtepi32_ps(_mm512_castps_si512(self.0)));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn min_or(self, other: Self) -> Self = Self(_mm512_min_ps(self.0, other.0));
        fn max_or(self, other: Self) -> Self = Self(_mm512_max_ps(self.0, other.0));
        fn round_ties_even(self) -> Self =
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
        fn floor(self) -> Self =
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn ceil(self) -> Self =
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn trunc(self) -> Self =
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0));
        fn lt(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn le(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0);
        fn eq(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn ne(self, other: Self) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, other.0);
        fn select(mask: __mmask16, if_set: Self, if_clear: Self) -> Self =
            Self(_mm512_mask_blend_ps(mask, if_clear.0, if_set.0));
        fn shift_into_exponent(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))));
        fn shift_out_exponent(self) -> Self =
            Self(_mm512_castsi512_ps(_mm512_srli_epi32::<23>(_mm512_castps_si512(self.0))));
        fn sum(self) -> f32 = _mm512_reduce_add_ps(self.0);
    }
}
