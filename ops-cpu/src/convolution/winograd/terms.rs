//! Tells whether Winograd's method would spoil a weight gradient, from the sizes of its terms.

use remx_sdk::simd::{Level, vectorized};

use super::TAPS;
use super::magnitudes::{Magnitudes, squares};
use super::screen::{LARGEST, MOST_CONTRAST, MOST_SINGLE_CONTRAST};

/// The sizes of the terms of a weight gradient, as sums of squares.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// The largest pixel of each tile times its largest gradient, which the method multiplies.
    mixed: f64,
    /// The products that define each tap.
    taps: [f64; TAPS],
    /// The least of each tile's products, but for tiles of a few values of one size among zeros.
    /// A large value may meet only zeros in some channel, and leave these to define the result.
    faint: f64,
}

impl Terms {
    /// Adds those of one patch, in tiles of this `side`.
    pub fn add_patch(&mut self, level: Level, [data, grads]: [Magnitudes; 2], side: usize) {
        let [pixels, heads]: [Vec<f64>; 2] =
            [&data, &grads].map(|map| map.values.iter().map(|&x| square(x)).collect());
        for (tap, total) in self.taps.iter_mut().enumerate() {
            let pixels = &pixels[tap / 3 * data.step() + tap % 3..];
            *total += vectorized!(level, _s => dot(pixels, &heads[..pixels.len()]));
        }
        let windows = [data, grads].map(|map| map.of_windows(level));
        for tile in windows[0].images().flat_map(|image| squares(image, side)) {
            let [pixels, heads] = windows.each_ref().map(|map| map.extremes(&tile));
            let is_safe = pixels.greatest <= LARGEST
                && heads.greatest <= LARGEST
                && (pixels.greatest <= MOST_SINGLE_CONTRAST * pixels.least_positive
                    || heads.greatest == 0.0);
            let mixed = square(pixels.greatest) * square(heads.greatest);
            let faint = square(pixels.least_positive) * square(heads.least_positive);
            let is_sparse = pixels.least.min(heads.least) == 0.0
                && mixed <= square(MOST_SINGLE_CONTRAST) * faint;
            self.mixed += if is_safe { mixed } else { f64::NAN };
            self.faint += if is_sparse { 0.0 } else { faint };
        }
    }

    pub fn add(mut self, other: &Self) -> Self {
        self.mixed += other.mixed;
        self.faint += other.faint;
        self.taps.iter_mut().zip(other.taps).for_each(|(total, part)| *total += part);
        self
    }

    /// Whether each tap's own terms outweigh the rounding of the others.
    pub fn are_even(&self) -> bool {
        self.taps.iter().all(|own| self.mixed <= square(MOST_CONTRAST) * own)
            && (self.faint == 0.0 || self.mixed <= square(MOST_SINGLE_CONTRAST) * self.faint)
    }
}

fn square(value: f32) -> f64 {
    f64::from(value).powi(2)
}

#[inline(always)]
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((blocks, rest), (others, other_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in blocks.iter().zip(others) {
        for i in 0..8 {
            sums[i] += a[i] * b[i];
        }
    }
    sums.iter().sum::<f64>() + rest.iter().zip(other_rest).map(|(a, b)| a * b).sum::<f64>()
}
