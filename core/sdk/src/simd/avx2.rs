//! AVX2 with FMA and F16C: eight lanes, sixteen registers.

use std::arch::x86_64::*;

use super::{Sealed, Simd, Vector, intrinsics, operators, with_numbers};

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (present && is_x86_feature_detected!("f16c")).then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct F32x8(__m256);

impl Sealed for Avx2 {}
with_numbers!([] F32x8);

impl Simd for Avx2 {
    type Vector = F32x8;
    const LANES: usize = 8;
    const TILE_VECTORS: usize = 2;
    /// The instruction that multiplies bytes saturates, so its sums would not be exact.
    const INTEGERS_PER_LANE: usize = 2;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `self` proves that the features were detected.
        unsafe { with_features(kernel) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 = F32x8(_mm256_set1_ps(value));
        fn mul_add_pairs(self, x: F32x8, factor: i16, addend: F32x8) -> F32x8 = F32x8::from_bits(
            _mm256_add_epi16(_mm256_mullo_epi16(x.bits(), _mm256_set1_epi16(factor)), addend.bits()));
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> F32x8 {
        // SAFETY: the caller vouches for the memory.
        unsafe { F32x8(_mm256_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn read_first(self, from: *const f32, count: usize) -> F32x8 {
        // SAFETY: the caller vouches for `count` values, and masked lanes are not accessed.
        unsafe {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes);
            F32x8(_mm256_maskload_ps(from, mask))
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, is_signed: bool) -> F32x8 {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let bytes = _mm_loadl_epi64(from.cast());
            let wide =
                if is_signed { _mm256_cvtepi8_epi32(bytes) } else { _mm256_cvtepu8_epi32(bytes) };
            F32x8(_mm256_cvtepi32_ps(wide))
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

/// # Safety
/// As for [`Simd::transpose_square`], on a CPU with AVX.
#[inline(always)]
pub(super) unsafe fn transpose_8x8(
    from: *const f32,
    from_step: usize,
    to: *mut f32,
    to_step: usize,
) {
    // SAFETY: every access is inside the two squares.
    unsafe {
        for column in [0, 4] {
            // Loading rows i and i + 4 into one register saves the shuffles across its halves.
            let mut rows = [_mm256_setzero_ps(); 4];
            for (i, row) in rows.iter_mut().enumerate() {
                let low = from.add(i * from_step + column);
                *row = _mm256_loadu2_m128(low.add(4 * from_step), low);
            }
            let (a, b) =
                (_mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3]));
            let (c, d) =
                (_mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3]));
            let to = to.add(column * to_step);
            _mm256_storeu_ps(to, _mm256_shuffle_ps::<0x44>(a, b));
            _mm256_storeu_ps(to.add(to_step), _mm256_shuffle_ps::<0xEE>(a, b));
            _mm256_storeu_ps(to.add(2 * to_step), _mm256_shuffle_ps::<0x44>(c, d));
            _mm256_storeu_ps(to.add(3 * to_step), _mm256_shuffle_ps::<0xEE>(c, d));
        }
    }
}

operators!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps,
    Div div _mm256_div_ps, BitAnd bitand _mm256_and_ps, BitOr bitor _mm256_or_ps,
    BitXor bitxor _mm256_xor_ps);

impl F32x8 {
    intrinsics! {
        fn bits(self) -> __m256i = _mm256_castps_si256(self.0);
        fn from_bits(bits: __m256i) -> Self = Self(_mm256_castsi256_ps(bits));
        fn swap_middle_pairs(self) -> Self =
            Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<0xD8>(_mm256_castps_pd(self.0))));
    }
}

impl Vector for F32x8 {
    type Simd = Avx2;
    type Mask = Self;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        Avx2(())
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_stream_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let low = _mm256_and_si256(_mm256_cvttps_epi32(self.0), _mm256_set1_epi32(0xff));
            let words =
                _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            _mm_storel_epi64(to.cast(), _mm_packus_epi16(words, words))
        }
    }

    #[inline(always)]
    unsafe fn add_integer_products(self, data: Self, weights: Self) -> Self {
        // SAFETY: a vector of this type exists only once its instructions are detected.
        unsafe {
            let products = _mm256_madd_epi16(data.bits(), weights.bits());
            Self::from_bits(_mm256_add_epi32(self.bits(), products))
        }
    }

    // In pieces, because AMD's masked store is microcoded and slow.
    #[inline(always)]
    unsafe fn write_first(self, mut to: *mut f32, count: usize) {
        // SAFETY: the pieces add up to `count` values.
        unsafe {
            let mut rest = _mm256_castps256_ps128(self.0);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(self.0), to.add(4));
            }
            if count & 2 != 0 {
                to.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        fn mul_add_integers(self, factor: i32, addend: Self) -> Self = Self::from_bits(
            _mm256_add_epi32(_mm256_mullo_epi32(self.bits(), _mm256_set1_epi32(factor)), addend.bits()));
        fn shift_integers(self, bits: i32) -> Self =
            Self::from_bits(_mm256_sra_epi32(self.bits(), _mm_cvtsi32_si128(bits)));
        fn max_integers(self, other: Self) -> Self =
            Self::from_bits(_mm256_max_epi32(self.bits(), other.bits()));
        fn convert_integers(self) -> Self = Self(_mm256_cvtepi32_ps(self.bits()));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_ps(self.0));
        fn min_or(self, other: Self) -> Self = Self(_mm256_min_ps(self.0, other.0));
        fn max_or(self, other: Self) -> Self = Self(_mm256_max_ps(self.0, other.0));
        fn round_ties_even(self) -> Self =
            Self(_mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(self.0));
        fn floor(self) -> Self = Self(_mm256_floor_ps(self.0));
        fn ceil(self) -> Self = Self(_mm256_ceil_ps(self.0));
        fn trunc(self) -> Self =
            Self(_mm256_round_ps::<{ _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC }>(self.0));
        fn lt(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0));
        fn le(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0));
        fn eq(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0));
        fn ne(self, other: Self) -> Self = Self(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, other.0));
        fn select(mask: Self, if_set: Self, if_clear: Self) -> Self =
            Self(_mm256_blendv_ps(if_clear.0, if_set.0, mask.0));
        fn shift_into_exponent(self) -> Self = Self::from_bits(_mm256_slli_epi32::<23>(self.bits()));
        fn shift_out_exponent(self) -> Self = Self::from_bits(_mm256_srli_epi32::<23>(self.bits()));
        fn deinterleave(self, next: Self) -> (Self, Self) = (
            Self(_mm256_shuffle_ps::<0x88>(self.0, next.0)).swap_middle_pairs(),
            Self(_mm256_shuffle_ps::<0xDD>(self.0, next.0)).swap_middle_pairs(),
        );
        fn interleave(self, odd: Self) -> (Self, Self) = {
            let (even, odd) = (self.swap_middle_pairs().0, odd.swap_middle_pairs().0);
            (Self(_mm256_unpacklo_ps(even, odd)), Self(_mm256_unpackhi_ps(even, odd)))
        };
        fn sum(self) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
    }
}
