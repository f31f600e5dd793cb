//! Help for loops that the compiler vectorises.

/// Runs `body` compiled for the CPU's instructions. Mark the closure `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    remx_sdk::vectorized!(_s => body())
}

/// The nearest byte, with ties to even. Unlike a cast, this vectorises.
#[inline(always)]
pub fn round_to_byte(value: f32) -> u8 {
    /// Adding it leaves the rounded integer in the low bits.
    const SHIFT: f32 = (1 << 23) as f32;
    (value.clamp(0.0, 255.0) + SHIFT).to_bits() as u8
}

/// The weighted sum of two pixels, without its lowest bits.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn mix<const DROPPED: i32>(left: [u8; 4], right: [u8; 4], weights: [i16; 2]) -> [i16; 4] {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 CPU has SSE2.
    bytemuck::cast(unsafe {
        let load = |lanes| _mm_cvtsi32_si128(i32::from_ne_bytes(lanes));
        let pairs = _mm_unpacklo_epi8(load(left), load(right));
        let pairs = _mm_unpacklo_epi8(pairs, _mm_setzero_si128());
        let sums = _mm_madd_epi16(pairs, _mm_set1_epi32(bytemuck::cast(weights)));
        let sums = _mm_srai_epi32::<DROPPED>(sums);
        _mm_cvtsi128_si64(_mm_packs_epi32(sums, sums))
    })
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub fn mix<const DROPPED: i32>(left: [u8; 4], right: [u8; 4], weights: [i16; 2]) -> [i16; 4] {
    use std::arch::aarch64::*;
    let mut mixed = [0; 4];
    // SAFETY: every aarch64 CPU has NEON, and the array has room for four lanes.
    unsafe {
        let widen = |lanes| {
            let bytes = vreinterpret_u8_u32(vdup_n_u32(u32::from_ne_bytes(lanes)));
            vreinterpret_s16_u16(vget_low_u16(vmovl_u8(bytes)))
        };
        let sums = vmlal_n_s16(vmull_n_s16(widen(left), weights[0]), widen(right), weights[1]);
        vst1_s16(mixed.as_mut_ptr(), vmovn_s32(vshrq_n_s32::<DROPPED>(sums)));
    }
    mixed
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
pub fn mix<const DROPPED: i32>(left: [u8; 4], right: [u8; 4], weights: [i16; 2]) -> [i16; 4] {
    let part = |sample: u8, weight: i16| i32::from(sample) * i32::from(weight);
    std::array::from_fn(|lane| {
        ((part(left[lane], weights[0]) + part(right[lane], weights[1])) >> DROPPED) as i16
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_lane_is_mixed_on_its_own() {
        let mixed = super::mix::<4>([255, 0, 7, 128], [255, 200, 1, 0], [1500, 548]);
        assert_eq!(mixed, [32640, 6850, 690, 12000]);
    }
}
