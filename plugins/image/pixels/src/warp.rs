//! Affine warps.

use remx_sdk::{Result, ensure, scratch};

use crate::{Image, Interpolation, Size, View, round_to_byte};

/// Positions are sums of terms with this many binary places, as in OpenCV.
const TERM_BITS: u32 = 10;
/// They are then rounded to this many.
const PHASE_BITS: u32 = 5;
const PHASES: i64 = 1 << PHASE_BITS;
const MAX_CHANNELS: usize = 4;

type Matrix = [[f64; 3]; 2];

/// Moves the pixel at `(x, y)` to `matrix * (x, y, 1)`. `fill` is the pixel outside the source.
pub fn warp_affine(
    source: View,
    matrix: Matrix,
    size: Size,
    mode: Interpolation,
    fill: &[u8],
) -> Result<Image> {
    let backward = inverse(matrix)?;
    let fixed = |value: f64| (value * f64::from(1 << TERM_BITS)).round_ties_even() as i32 as i64;
    let mut image = Image::black(size, source.channels)?;
    let column_terms: Vec<_> =
        scratch::collect((0..size.width).map(|x| backward.map(|row| fixed(row[0] * x as f64))));
    let dropped = if mode == Interpolation::Nearest { TERM_BITS } else { TERM_BITS - PHASE_BITS };
    let weights = (0..PHASES).map(|phase| mode.weights(phase as f32 / PHASES as f32)).collect();
    let sampler = Sampler { source, fill, weights };
    for (y, out) in image.rows_mut().enumerate() {
        let row_terms = backward.map(|row| fixed(row[1] * y as f64 + row[2]) + (1 << dropped >> 1));
        for (out, terms) in out.chunks_exact_mut(source.channels).zip(&column_terms) {
            let [x, y] = [0, 1].map(|axis| (row_terms[axis] + terms[axis]) >> dropped);
            match (mode, source.channels) {
                (Interpolation::Nearest, _) => out.copy_from_slice(sampler.pixel(x, y)),
                (Interpolation::Cubic, _) => sampler.filtered::<4>(x, y, out),
                (Interpolation::Lanczos, _) => sampler.filtered::<8>(x, y, out),
                (_, 3) => sampler.linear(x, y, &mut out[..3]),
                _ => sampler.linear(x, y, out),
            }
        }
    }
    Ok(image)
}

fn inverse([[a, b, x], [c, d, y]]: Matrix) -> Result<Matrix> {
    let scale = 1.0 / (a * d - b * c);
    ensure!(scale.is_finite(), "the scale, aspect ratio and shear leave nothing of the image");
    let [a, b, c, d] = [d * scale, -b * scale, -c * scale, a * scale];
    Ok([[a, b, -a * x - b * y], [c, d, -c * x - d * y]])
}

struct Sampler<'a> {
    source: View<'a>,
    fill: &'a [u8],
    /// For each phase.
    weights: Vec<[f32; 8]>,
}

impl Sampler<'_> {
    #[inline(always)]
    fn pixel(&self, x: i64, y: i64) -> &[u8] {
        let (size, channels) = (self.source.size, self.source.channels);
        if (x as usize) < size.width && (y as usize) < size.height {
            &self.source.row(y as usize)[x as usize * channels..][..channels]
        } else {
            self.fill
        }
    }

    /// `x` and `y` count phases.
    #[inline(always)]
    fn linear(&self, x: i64, y: i64, out: &mut [u8]) {
        let (left, top) = (x >> PHASE_BITS, y >> PHASE_BITS);
        let upper = [self.pixel(left, top), self.pixel(left + 1, top)];
        let lower = [self.pixel(left, top + 1), self.pixel(left + 1, top + 1)];
        let mix = |a: i64, b: i64, position: i64| a * PHASES + (b - a) * (position & (PHASES - 1));
        for (channel, out) in out.iter_mut().enumerate() {
            let across = |row: [&[u8]; 2]| mix(row[0][channel].into(), row[1][channel].into(), x);
            let sum = mix(across(upper), across(lower), y);
            *out = ((sum + PHASES * PHASES / 2) >> (2 * PHASE_BITS)) as u8;
        }
    }

    fn filtered<const TAPS: usize>(&self, x: i64, y: i64, out: &mut [u8]) {
        let [left, top] = [x, y].map(|position| (position >> PHASE_BITS) + 1 - TAPS as i64 / 2);
        let [across, down] = [x, y].map(|at| &self.weights[(at & (PHASES - 1)) as usize][..TAPS]);
        let mut sums = [0.0; MAX_CHANNELS];
        for (y, row_weight) in (top..).zip(down) {
            for (x, weight) in (left..).zip(across) {
                for (sum, &sample) in sums.iter_mut().zip(self.pixel(x, y)) {
                    *sum += f32::from(sample) * (row_weight * weight);
                }
            }
        }
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = round_to_byte(sum));
    }
}
