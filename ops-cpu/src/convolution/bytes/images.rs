//! What images of bytes need between their layers, without a way through floats.

use std::ops::Range;

use remx_sdk::parallel;
use remx_sdk::simd::{Level, vectorized};

use super::Bytes;
use crate::low_precision::SIGN;

/// The channels that [`maxima`] takes together, and so the least that it needs.
pub const POOLED_CHANNELS: usize = 32;

/// Max pooling of NHWC images. The windows cover these rows and columns, and none is empty.
pub fn maxima(
    level: Level,
    data: Bytes,
    [height, width, channels]: [usize; 3],
    [rows, columns]: [&[Range<usize>]; 2],
    out: &mut [u8],
) {
    let (flip, line) = (if data.is_signed { SIGN } else { 0 }, width * channels);
    parallel::rows(out, columns.len() * channels, line / 2, |index, out| {
        let (top, rows) = (index / rows.len() * height, &rows[index % rows.len()]);
        let lines = &data.bytes[(top + rows.start) * line..(top + rows.end) * line];
        vectorized!(level, _s => for (x, columns) in columns.iter().enumerate() {
            // The last chunk may overlap the one before.
            for first in (0..channels).step_by(POOLED_CHANNELS) {
                let (first, mut best) = (first.min(channels - POOLED_CHANNELS), [0; POOLED_CHANNELS]);
                for row in 0..rows.len() {
                    for column in columns.clone() {
                        let own = &lines[row * line + column * channels + first..][..POOLED_CHANNELS];
                        for i in 0..POOLED_CHANNELS {
                            best[i] = u8::max(best[i], own[i] ^ flip);
                        }
                    }
                }
                for byte in &mut best {
                    *byte ^= flip;
                }
                out[x * channels + first..][..POOLED_CHANNELS].copy_from_slice(&best);
            }
        })
    });
}

/// From NCHW to NHWC, for images of three colours.
pub fn interleave_colours(level: Level, data: &[u8], plane: usize, out: &mut [u8]) {
    parallel::rows(out, 3 * plane, plane / 4, |image, out| {
        let [red, green, blue] =
            [0, 1, 2].map(|colour| &data[(3 * image + colour) * plane..][..plane]);
        let pixels = out.as_chunks_mut::<3>().0.iter_mut().zip(red).zip(green).zip(blue);
        vectorized!(level, _s => for (((pixel, &red), &green), &blue) in pixels {
            *pixel = [red, green, blue];
        })
    });
}
