//! Copies the windows of some pixels to the rows of a matrix.

use std::ops::Range;

use remx_sdk::scratch;
use remx_sdk::simd::vectorized;

use super::{Data, Kind, Multiplier};
use crate::convolution::{Axis, Convolution};
use crate::tasks::unravel;

/// Bytes move in chunks of up to so many, since a call for each few would take longer than their
/// products. What a chunk writes too much, the next one overwrites.
pub const CHUNK: usize = 64;
const SMALL_CHUNK: usize = 32;

pub struct Windows<'a> {
    multiplier: Multiplier,
    conv: &'a Convolution,
    data: Data<'a>,
    pixel_bytes: usize,
    chunk: usize,
    /// Where each chunk of a window without padding is: in the image, and in its row.
    chunks: Vec<[usize; 2]>,
    zeros: Vec<u8>,
}

/// # Safety
/// Both must have `SIZE` bytes.
#[inline(always)]
unsafe fn copy_chunk<const SIZE: usize>(from: *const u8, to: *mut u8, flip: u8) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut chunk = from.cast::<[u8; SIZE]>().read();
        for byte in &mut chunk {
            *byte ^= flip;
        }
        to.cast::<[u8; SIZE]>().write(chunk);
    }
}

#[inline(always)]
fn copy<const SIZE: usize>(from: &[u8], to: &mut [u8], len: usize, flip: u8) {
    if len.next_multiple_of(SIZE) > from.len().min(to.len()) {
        return to[..len].iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip);
    }
    for at in (0..len).step_by(SIZE) {
        // The compiler would vectorize across the chunks, a byte of each at a time.
        let at = std::hint::black_box(at);
        // SAFETY: both have whole chunks up to `len`.
        unsafe { copy_chunk::<SIZE>(from.as_ptr().add(at), to.as_mut_ptr().add(at), flip) };
    }
}

impl<'a> Windows<'a> {
    pub fn new(multiplier: Multiplier, conv: &'a Convolution, data: Data<'a>) -> Self {
        let Convolution { height, width, .. } = *conv;
        let pixel_bytes = conv.channels * multiplier.element_size();
        let joined = if width.dilation == 1 { width.kernel } else { 1 };
        let chunk = if joined * pixel_bytes <= SMALL_CHUNK { SMALL_CHUNK } else { CHUNK };
        let chunks_of_run = |tap: usize| {
            let [down, across] = unravel(tap, [height.kernel, width.kernel]);
            let pixel = down * height.dilation * width.input + across * width.dilation;
            let places = (0..joined * pixel_bytes).step_by(chunk);
            places.map(move |at| [pixel * pixel_bytes + at, tap * pixel_bytes + at])
        };
        let chunks = scratch::collect((0..conv.taps()).step_by(joined).flat_map(chunks_of_run));
        let zeros = scratch::filled(0, pixel_bytes + 2 * CHUNK);
        Self { multiplier, conv, data, pixel_bytes, chunk, chunks, zeros }
    }

    /// The rows are `step` bytes apart, and a [`CHUNK`] follows the last.
    pub fn copy(&self, pixels: Range<usize>, rows: &mut [u8], step: usize) {
        let (level, Data { bytes, .. }) = (self.multiplier.level, self.data);
        if self.conv.is_pointwise() && self.pixel_bytes == step {
            let (from, flip) = (&bytes[pixels.start * step..pixels.end * step], self.data.flip());
            vectorized!(level, _s => for (to, from) in rows.iter_mut().zip(from) {
                *to = from ^ flip;
            })
        } else if self.chunk == SMALL_CHUNK {
            vectorized!(level, _s => self.copy_in_chunks::<SMALL_CHUNK>(pixels, rows, step))
        } else {
            vectorized!(level, _s => self.copy_in_chunks::<CHUNK>(pixels, rows, step))
        }
    }

    #[inline(always)]
    fn copy_in_chunks<const SIZE: usize>(
        &self,
        pixels: Range<usize>,
        rows: &mut [u8],
        step: usize,
    ) {
        let (Convolution { height, width, .. }, flip) = (*self.conv, self.data.flip());
        let (size, window) = (self.conv.output_size(), self.conv.taps() * self.pixel_bytes);
        assert!(window <= step && pixels.len() * step + CHUNK <= rows.len());
        let [mut image, mut y, mut x] = unravel(pixels.start, size);
        let [whole_rows, whole_columns] = [height.whole_windows(), width.whole_windows()];
        let (chunks, advance) = (&self.chunks[..], width.stride * self.pixel_bytes);
        let reach = chunks.iter().next_back().map_or(0, |[from, _]| from + SIZE);
        // A place before the image wraps around to one far beyond it.
        let place = |axis: Axis, index: usize, tap: usize| {
            (index * axis.stride + tap * axis.dilation).wrapping_sub(axis.pad)
        };
        let mut done = 0;
        while done < pixels.len() {
            let from = |top: usize, left: usize| {
                let pixel = (image * height.input + top) * width.input + left;
                &self.data.bytes[pixel * self.pixel_bytes..]
            };
            let is_whole = whole_rows.contains(&y) && whole_columns.contains(&x);
            let corner = if is_whole { from(place(height, y, 0), place(width, x, 0)) } else { &[] };
            let mut count = 1;
            if let Some(room) = corner.len().checked_sub(reach) {
                count = (pixels.len() - done).min(whole_columns.end - x).min(room / advance + 1);
                let (mut from, mut to) = (corner.as_ptr(), rows[done * step..].as_mut_ptr());
                for _ in 0..count {
                    for &[source, target] in chunks {
                        // SAFETY: the last chunk of the last window is in the data, and has room.
                        unsafe { copy_chunk::<SIZE>(from.add(source), to.add(target), flip) };
                    }
                    (from, to) = (from.wrapping_add(advance), to.wrapping_add(step));
                }
            } else {
                for down in 0..height.kernel {
                    for across in 0..width.kernel {
                        let (top, left) = (place(height, y, down), place(width, x, across));
                        let is_inside = top < height.input && left < width.input;
                        let pixel = if is_inside { from(top, left) } else { &self.zeros };
                        let at = done * step + (down * width.kernel + across) * self.pixel_bytes;
                        copy::<SIZE>(pixel, &mut rows[at..], self.pixel_bytes, flip);
                    }
                }
            }
            (image, y, x) = match (y + 1 == size[1], x + count == size[2]) {
                (true, true) => (image + 1, 0, 0),
                (false, true) => (image, y + 1, 0),
                _ => (image, y, x + count),
            };
            done += count;
        }
        // Times a weight of zero, leftover bits could give NaN.
        if self.multiplier.kind == Kind::Bfloat16 && window < step {
            rows.chunks_exact_mut(step).for_each(|row| row[window..].fill(0));
        }
    }
}
