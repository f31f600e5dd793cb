//! Resizing with any number of taps, in floating point.

use remx_sdk::Float;

use super::taps::{Tap, Taps};
use super::{Interpolation, LANES, Resampling, RowCache};
use crate::{View, round_to_byte, vectorized};

/// A type of sample that can be interpolated.
pub trait Sample: Copy + Send + Sync {
    const IS_BYTE: bool = false;
    type Sum: Float + From<f32> + From<Self>;

    fn from_sum(sum: Self::Sum) -> Self;
}

impl Sample for u8 {
    const IS_BYTE: bool = true;
    type Sum = f32;

    #[inline(always)]
    fn from_sum(sum: f32) -> Self {
        round_to_byte(sum)
    }
}

impl Sample for f32 {
    type Sum = Self;

    #[inline(always)]
    fn from_sum(sum: Self) -> Self {
        sum
    }
}

impl Sample for f64 {
    type Sum = Self;

    #[inline(always)]
    fn from_sum(sum: Self) -> Self {
        sum
    }
}

pub fn resize<T: Sample>(plan: &Resampling, source: View<T>, first_row: usize, out: &mut [T]) {
    let widen = <T::Sum as From<f32>>::from;
    let (channels, used) = (source.channels, plan.source_samples(source.channels));
    let (length, zero) = (plan.across.count() * channels, widen(0.0));
    let mut cache = RowCache::new(Interpolation::Lanczos.support(), length);
    let mut converted = vec![zero; used.end + LANES];
    let mut sums = vec![zero; length];
    vectorized(
        #[inline(always)]
        || {
            for (out, taps) in out.chunks_exact_mut(length).zip(plan.down.iter().skip(first_row)) {
                sums.fill(zero);
                for tap in taps {
                    if let Some(resized) = cache.missing(tap.source) {
                        let samples = &source.row(tap.source)[used.clone()];
                        for (to, &from) in converted[used.start..].iter_mut().zip(samples) {
                            *to = from.into();
                        }
                        resize_row(&plan.across, &converted, channels, resized);
                    }
                    for (sum, &value) in sums.iter_mut().zip(cache.row(tap.source)) {
                        *sum += value * widen(tap.weight);
                    }
                }
                for (out, &sum) in out.iter_mut().zip(&sums) {
                    *out = T::from_sum(sum * widen(plan.scale));
                }
            }
        },
    );
}

/// Both rows have `LANES` spare elements. Lanes past a pixel's end are overwritten by the next.
#[inline(never)]
fn resize_row<S: Float + From<f32>>(taps: &Taps, row: &[S], channels: usize, out: &mut [S]) {
    if channels > LANES {
        for (x, taps) in taps.iter().enumerate() {
            for first in (0..channels).step_by(LANES) {
                mix(taps, &row[first..], channels, &mut out[x * channels + first..]);
            }
        }
    } else if let Some(groups) = taps.groups::<2>() {
        mix_each(groups.iter().map(|taps| &taps[..]), row, channels, out);
    } else if let Some(groups) = taps.groups::<4>() {
        mix_each(groups.iter().map(|taps| &taps[..]), row, channels, out);
    } else {
        mix_each(taps.iter(), row, channels, out);
    }
}

#[inline(always)]
fn mix_each<'a, S: Float + From<f32>>(
    groups: impl Iterator<Item = &'a [Tap]>,
    row: &[S],
    channels: usize,
    out: &mut [S],
) {
    for (x, taps) in groups.enumerate() {
        mix(taps, row, channels, &mut out[x * channels..]);
    }
}

#[inline(always)]
fn mix<S: Float + From<f32>>(taps: &[Tap], row: &[S], channels: usize, out: &mut [S]) {
    let mut sums = [S::zero(); LANES];
    for tap in taps {
        let (start, weight) = (tap.source * channels, tap.weight.into());
        for (sum, &sample) in sums.iter_mut().zip(&row[start..start + LANES]) {
            *sum += sample * weight;
        }
    }
    out[..LANES].copy_from_slice(&sums);
}
