//! Bilinear resizing of bytes, in 16-bit fixed point with OpenCV's rounding.

use super::taps::WEIGHT_STEPS;
use super::{LANES, Resampling, RowCache};
use crate::{View, vectorized};

/// The bits dropped after the pass along a row, so that its results fit in 16.
const DROPPED: i32 = 4;

/// Up to `LANES` channels of one output pixel.
struct Blend {
    left: usize,
    right: usize,
    target: usize,
    weights: [i16; 2],
}

pub fn resize(plan: &Resampling, source: View, first_row: usize, out: &mut [u8]) {
    let (channels, used) = (source.channels, plan.source_samples(source.channels));
    let steps = |weight: f32| (weight * WEIGHT_STEPS) as i16;
    let mut blends = Vec::with_capacity(plan.across.count());
    for (x, taps) in plan.across.iter().enumerate() {
        blends.extend((0..channels).step_by(LANES).map(|first| Blend {
            left: taps[0].source * channels + first,
            right: taps[1].source * channels + first,
            target: x * channels + first,
            weights: [steps(taps[0].weight), steps(taps[1].weight)],
        }));
    }
    let length = plan.across.count() * channels;
    let (mut cache, mut padded) = (RowCache::new(2, length), vec![0; used.end + LANES]);
    for (out, taps) in out.chunks_exact_mut(length).zip(plan.down.iter().skip(first_row)) {
        for tap in taps {
            if let Some(resized) = cache.missing(tap.source) {
                padded[used.clone()].copy_from_slice(&source.row(tap.source)[used.clone()]);
                resize_row(&blends, &padded, resized);
            }
        }
        let [upper, lower] = [0, 1].map(|tap| cache.row(taps[tap].source));
        let [above, below] = [0, 1].map(|tap| steps(taps[tap].weight));
        let part = |value: i16, weight: i16| ((i32::from(value) * i32::from(weight)) >> 16) as i16;
        vectorized(
            #[inline(always)]
            move || {
                for ((out, &upper), &lower) in out.iter_mut().zip(upper).zip(lower) {
                    *out = ((part(upper, above) + part(lower, below) + 2) >> 2) as u8;
                }
            },
        );
    }
}

fn resize_row(blends: &[Blend], row: &[u8], out: &mut [i16]) {
    let lanes = |start: usize| row[start..start + LANES].as_chunks().0[0];
    for blend in blends {
        let mixed = mix(lanes(blend.left), lanes(blend.right), blend.weights);
        out[blend.target..blend.target + LANES].copy_from_slice(&mixed);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn mix(left: [u8; LANES], right: [u8; LANES], weights: [i16; 2]) -> [i16; LANES] {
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

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn mix(left: [u8; LANES], right: [u8; LANES], weights: [i16; 2]) -> [i16; LANES] {
    let part = |sample: u8, weight: i16| i32::from(sample) * i32::from(weight);
    std::array::from_fn(|lane| {
        ((part(left[lane], weights[0]) + part(right[lane], weights[1])) >> DROPPED) as i16
    })
}
