//! AVX-512 VNNI, AVX-VNNI and AVX-512 BF16.

use std::arch::x86_64::*;

use remx_sdk::simd::{Level, Simd};

use super::extensions::is_allowed;
use super::registers::{bits, vector};
use super::{Bfloat16Unit, ByteUnit, Unit};
use crate::low_precision::{Kind, VECTORS};

pub(super) fn has_unit(level: Level, kind: Kind) -> bool {
    let has_masks = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl");
    let is_present = match (level, kind) {
        (Level::Avx512(_), Kind::Bytes) => has_masks && is_x86_feature_detected!("avx512vnni"),
        (Level::Avx512(_), Kind::Bfloat16) => has_masks && is_x86_feature_detected!("avx512bf16"),
        (Level::Avx2(_), Kind::Bytes) => is_x86_feature_detected!("avxvnni"),
        _ => false,
    };
    is_allowed(if kind == Kind::Bytes { "vnni" } else { "bf16" }) && is_present
}

macro_rules! units {
    ($($name:ident: $features:literal $instruction:ident;)*) => {$(
        #[derive(Clone, Copy)]
        pub struct $name<S>(S);

        impl<S> $name<S> {
            /// # Safety
            /// The CPU must have it.
            pub unsafe fn new(simd: S) -> Self {
                Self(simd)
            }
        }

        impl<S: Simd> Unit for $name<S> {
            type Simd = S;

            #[inline(always)]
            fn simd(self) -> S {
                self.0
            }

            #[inline(always)]
            fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                fn with_features<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                // SAFETY: `self` proves that the CPU has them.
                unsafe { with_features(kernel) }
            }

            #[inline(always)]
            fn add_products(self, sums: S::Vector, [data, weights]: [S::Vector; 2]) -> S::Vector {
                // SAFETY: as above.
                vector(self.0, unsafe { $instruction(bits(sums), bits(data), bits(weights)) })
            }
        }
    )*};
}

units! {
    Avx512Vnni: "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni,avx2,fma,f16c" _mm512_dpbusd_epi32;
    Avx512Bf16: "avx512f,avx512dq,avx512bw,avx512vl,avx512bf16,avx2,fma,f16c" _mm512_dpbf16_ps;
    AvxVnni: "avxvnni,avx2,fma,f16c" _mm256_dpbusd_avx_epi32;
}

/// `count` is from 1 to 64.
#[inline(always)]
fn first(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

/// Packing and unpacking work within 128 bits. This puts groups of four bytes in order for both.
const ACROSS_512: [i32; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

impl<S: Simd> ByteUnit for Avx512Vnni<S> {
    #[inline(always)]
    unsafe fn read_bits(self, from: *const u8, count: usize) -> S::Vector {
        // SAFETY: the caller vouches for `count` bytes, and masked ones are not accessed.
        vector(self.0, unsafe { _mm512_maskz_loadu_epi8(first(count), from.cast()) })
    }

    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [S::Vector; 4]) -> [S::Vector; VECTORS] {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe {
            let order = _mm512_loadu_epi32(ACROSS_512.as_ptr());
            let a = _mm512_permutexvar_epi32(order, bits(a));
            let b = _mm512_permutexvar_epi32(order, bits(b));
            let c = _mm512_permutexvar_epi32(order, bits(c));
            let d = _mm512_permutexvar_epi32(order, bits(d));
            let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
            let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
            [
                vector(self.0, _mm512_unpacklo_epi16(low.0, low.1)),
                vector(self.0, _mm512_unpackhi_epi16(low.0, low.1)),
                vector(self.0, _mm512_unpacklo_epi16(high.0, high.1)),
                vector(self.0, _mm512_unpackhi_epi16(high.0, high.1)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn write_rounded(self, values: [S::Vector; VECTORS], to: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `count` bytes, and masked ones are not accessed.
        unsafe {
            let mut whole = [_mm512_set1_epi32(0xff); VECTORS];
            for (whole, value) in whole.iter_mut().zip(values) {
                *whole = _mm512_and_si512(*whole, _mm512_cvtps_epi32(bits(value)));
            }
            let [a, b, c, d] = whole;
            let bytes = _mm512_packus_epi16(_mm512_packus_epi32(a, b), _mm512_packus_epi32(c, d));
            let bytes = _mm512_permutexvar_epi32(_mm512_loadu_epi32(ACROSS_512.as_ptr()), bytes);
            match count {
                64 => _mm512_storeu_si512(to.cast(), bytes),
                32 => _mm256_storeu_si256(to.cast(), _mm512_castsi512_si256(bytes)),
                16 => _mm_storeu_si128(to.cast(), _mm512_castsi512_si128(bytes)),
                _ => _mm512_mask_storeu_epi8(to.cast(), first(count), bytes),
            }
        }
    }
}

impl<S: Simd> ByteUnit for AvxVnni<S> {
    #[inline(always)]
    unsafe fn read_bits(self, from: *const u8, count: usize) -> S::Vector {
        let mut bytes = [0u8; 32];
        // SAFETY: the caller vouches for `count` bytes, and the array has room for them.
        unsafe {
            match count {
                32 => bytes = from.cast::<[u8; 32]>().read(),
                16 => from.copy_to_nonoverlapping(bytes.as_mut_ptr(), 16),
                _ => from.copy_to_nonoverlapping(bytes.as_mut_ptr(), count),
            }
        }
        vector(self.0, bytes)
    }

    #[inline(always)]
    fn interleave(self, [a, b, c, d]: [S::Vector; 4]) -> [S::Vector; VECTORS] {
        // SAFETY: `self` proves that the CPU has the instructions.
        unsafe {
            let order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
            let a = _mm256_permutevar8x32_epi32(bits(a), order);
            let b = _mm256_permutevar8x32_epi32(bits(b), order);
            let c = _mm256_permutevar8x32_epi32(bits(c), order);
            let d = _mm256_permutevar8x32_epi32(bits(d), order);
            let low = (_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
            let high = (_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
            [
                vector(self.0, _mm256_unpacklo_epi16(low.0, low.1)),
                vector(self.0, _mm256_unpackhi_epi16(low.0, low.1)),
                vector(self.0, _mm256_unpacklo_epi16(high.0, high.1)),
                vector(self.0, _mm256_unpackhi_epi16(high.0, high.1)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn write_rounded(self, values: [S::Vector; VECTORS], to: *mut u8, count: usize) {
        // SAFETY: the caller vouches for `count` bytes, and the register has as many.
        unsafe {
            let mut whole = [_mm256_set1_epi32(0xff); VECTORS];
            for (whole, value) in whole.iter_mut().zip(values) {
                *whole = _mm256_and_si256(*whole, _mm256_cvtps_epi32(bits(value)));
            }
            let [a, b, c, d] = whole;
            let bytes = _mm256_packus_epi16(_mm256_packus_epi32(a, b), _mm256_packus_epi32(c, d));
            let bytes =
                _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            match count {
                32 => _mm256_storeu_si256(to.cast(), bytes),
                16 => _mm_storeu_si128(to.cast(), _mm256_castsi256_si128(bytes)),
                _ => to.copy_from_nonoverlapping((&raw const bytes).cast(), count),
            }
        }
    }
}

impl<S: Simd> Bfloat16Unit for Avx512Bf16<S> {
    #[inline(always)]
    unsafe fn read_bfloat16(self, from: *const u16, count: usize) -> S::Vector {
        // SAFETY: the caller vouches for `count` numbers, and masked ones are not accessed.
        unsafe {
            let halves = _mm256_maskz_loadu_epi16(first(count) as u16, from.cast());
            vector(self.0, _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(halves)))
        }
    }

    #[inline(always)]
    unsafe fn write_bfloat16(self, values: S::Vector, to: *mut u16, count: usize) {
        // SAFETY: as above, and both types are 256 bits.
        unsafe {
            let halves = std::mem::transmute::<__m256bh, __m256i>(_mm512_cvtneps_pbh(bits(values)));
            _mm256_mask_storeu_epi16(to.cast(), first(count) as u16, halves);
        }
    }
}
