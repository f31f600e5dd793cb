//! Bilinear resizing of bytes, in 16-bit fixed point with OpenCV's rounding.

use super::taps::WEIGHT_STEPS;
use super::{LANES, Resampling, RowCache};
use crate::simd::mix;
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
        let mixed = mix::<DROPPED>(lanes(blend.left), lanes(blend.right), blend.weights);
        out[blend.target..blend.target + LANES].copy_from_slice(&mixed);
    }
}
