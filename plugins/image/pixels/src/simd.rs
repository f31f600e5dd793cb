//! Help for loops that the compiler vectorises.

/// Runs `body` compiled for AVX2 if the CPU has it. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { with_avx2(body) };
    }
    body()
}

/// The nearest byte, with ties to even. Unlike a cast, this vectorises.
#[inline(always)]
pub fn round_to_byte(value: f32) -> u8 {
    /// Adding it leaves the rounded integer in the low bits.
    const SHIFT: f32 = (1 << 23) as f32;
    (value.clamp(0.0, 255.0) + SHIFT).to_bits() as u8
}
