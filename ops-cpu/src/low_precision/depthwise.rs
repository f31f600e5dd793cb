//! Depthwise convolutions of bytes. A lane has one channel of four rows, so that one instruction takes
//! a whole column of a small kernel.

use std::ops::Range;

use remx_sdk::scratch;
use remx_sdk::simd::{MAX_LANES, Simd, Vector, hint};

use super::simd::{ByteUnit, with_byte_unit};
use super::weights::correction;
use super::{Data, Multiplier, Output, VECTORS};
use crate::convolution::Convolution;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, unravel};

/// The rows in a lane.
const BAND: usize = 4;
/// The inputs and the sums of so many pixels stay in the first-level cache.
const BLOCK_PIXELS: usize = 32;

pub struct Weights {
    multiplier: Multiplier,
    /// As `[strip of channels][band of rows][column][channel]`.
    lanes: Scratch,
    corrections: Vec<f32>,
}

impl Weights {
    /// From int8, as `[channels, height, width]`.
    pub fn pack(multiplier: Multiplier, conv: &Convolution, weight: &[u8]) -> Self {
        assert!(conv.is_depthwise() && weight.len() == conv.channels * conv.taps());
        let (rows, columns) = (conv.height.kernel, conv.width.kernel);
        let strips = Blocks::of(conv.channels, multiplier.panel_width());
        let extents = [strips.count(), rows.div_ceil(BAND), columns, strips.size];
        let mut lanes = Scratch::lasting(extents.iter().product());
        for (index, lane) in lanes.iter_mut().enumerate() {
            let [strip, band, column, channel] = unravel(index, extents);
            let byte = |i: usize| {
                let (channel, row) = (strip * strips.size + channel, band * BAND + i);
                let exists = channel < conv.channels && row < rows;
                if exists { weight[(channel * rows + row) * columns + column] } else { 0 }
            };
            *lane = f32::from_ne_bytes(std::array::from_fn(byte));
        }
        let filters = weight.chunks(conv.taps());
        let mut corrections = scratch::collect(filters.map(|it| correction(multiplier, it)));
        corrections.resize(strips.count() * strips.size, 0.0);
        Self { multiplier, lanes, corrections }
    }

    pub fn multiplier(&self) -> Multiplier {
        self.multiplier
    }
}

/// # Safety
/// The output must have room for all results, and be the caller's to write.
pub unsafe fn multiply(conv: &Convolution, data: Data, weights: &Weights, out: &dyn Output) {
    let (Convolution { height, width, channels, .. }, multiplier) = (*conv, weights.multiplier);
    assert_eq!(data.bytes.len(), conv.batch * conv.input_plane() * channels);
    let ([_, rows, columns], threads) = (conv.output_size(), conv.threads());
    let (strips, pieces) =
        (Blocks::of(channels, multiplier.panel_width()), Blocks::up_to(columns, BLOCK_PIXELS));
    let (bands, span) =
        (height.kernel.div_ceil(BAND), (pieces.size - 1) * width.stride + width.window());
    let per_strip = bands * width.kernel * strips.size;
    assert_eq!(weights.lanes.len(), strips.count() * per_strip);
    // Where each tap is among the inputs of a block.
    let taps = (0..bands * width.kernel)
        .map(|tap| tap / width.kernel * span + tap % width.kernel * width.dilation);
    let taps = &scratch::collect(taps.map(|column| column * strips.size));
    let lines = Blocks::about(conv.batch * rows * strips.count(), 4 * threads, 1);

    tasks::run(threads, lines.count(), |task| {
        let mut inputs = Scratch::new(bands * span * strips.size);
        let mut sums = Scratch::new(pieces.size * strips.size);
        let [mut image, mut y, mut strip] =
            unravel(lines.get(task).start, [conv.batch, rows, strips.count()]);
        for _ in lines.get(task) {
            let (channels, zeros) = (strips.get(strip), &[0.0; VECTORS * MAX_LANES]);
            let initial =
                if data.is_shifted { &weights.corrections[channels.start..] } else { zeros };
            let lanes = &weights.lanes[strip * per_strip..][..per_strip];
            let line =
                Line { conv, data, image, y, channels: channels.clone(), taps, lanes, initial };
            for piece in pieces.iter() {
                let first = (image * rows + y) * columns;
                out.expect(first + piece.start..first + piece.end, channels.clone());
                with_byte_unit!(multiplier, u => {
                    line.interleave(u, piece.start, &mut inputs, span);
                    line.sum(u, &inputs, &mut sums[..piece.len() * strips.size]);
                });
                // SAFETY: the caller's promise, and these results belong to this task alone.
                unsafe {
                    out.store(&sums, first + piece.start..first + piece.end, channels.clone())
                };
            }
            (image, y, strip) = match (y + 1 == rows, strip + 1 == strips.count()) {
                (true, true) => (image + 1, 0, 0),
                (false, true) => (image, y + 1, 0),
                _ => (image, y, strip + 1),
            };
        }
    });
}

/// One strip of channels of one row of the output.
struct Line<'a> {
    conv: &'a Convolution,
    data: Data<'a>,
    image: usize,
    y: usize,
    channels: Range<usize>,
    taps: &'a [usize],
    lanes: &'a [f32],
    initial: &'a [f32],
}

impl Line<'_> {
    /// Fills `inputs` with `span` columns of each band, from the window of output `x` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn interleave<U: ByteUnit>(&self, u: U, x: usize, inputs: &mut [f32], span: usize) {
        let (Convolution { height, width, channels, .. }, s) = (*self.conv, u.simd());
        let (size, count) = (VECTORS * U::Simd::LANES, self.channels.len());
        let flip = s.splat(f32::from_ne_bytes([self.data.flip(); BAND]));
        // The CPU does not fetch the new rows of the next line by itself.
        let next_line = height.stride.wrapping_mul(width.input * channels);
        // A place before the image wraps around to one far beyond it.
        let left = (x * width.stride).wrapping_sub(width.pad);
        for band in 0..height.kernel.div_ceil(BAND) {
            let mut rows = [None; BAND];
            for (tap, slot) in (band * BAND..height.kernel).zip(&mut rows) {
                let row = (self.y * height.stride + tap * height.dilation).wrapping_sub(height.pad);
                if row < height.input {
                    let start = (self.image * height.input + row) * width.input * channels;
                    *slot = Some(self.data.bytes[start + self.channels.start..].as_ptr());
                }
            }
            let inputs = inputs[band * span * size..][..span * size].chunks_exact_mut(size);
            for (column, out) in inputs.enumerate() {
                let (column, mut bytes) = (left.wrapping_add(column), [flip; BAND]);
                for i in 0..BAND {
                    if let Some(row) = rows[i].filter(|_| column < width.input) {
                        if i + height.stride >= height.kernel.min(BAND) {
                            hint(row.wrapping_add(column * channels + next_line).cast());
                        }
                        // SAFETY: that pixel is in the image, and has these channels.
                        bytes[i] = unsafe { u.read_bits(row.add(column * channels), count) } ^ flip;
                    }
                }
                for (vector, out) in
                    u.interleave(bytes).into_iter().zip(out.chunks_exact_mut(size / VECTORS))
                {
                    s.store(vector, out);
                }
            }
        }
    }

    #[inline(always)]
    fn sum<U: ByteUnit>(&self, u: U, inputs: &[f32], sums: &mut [f32]) {
        // With three taps the weights stay in registers.
        match self.taps.as_chunks::<3>() {
            (&[taps], []) => self.sum_over(u, &taps, inputs, sums),
            _ => self.sum_over(u, self.taps, inputs, sums),
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn sum_over<U: ByteUnit>(&self, u: U, taps: &[usize], inputs: &[f32], sums: &mut [f32]) {
        let (s, lanes, size) = (u.simd(), U::Simd::LANES, VECTORS * U::Simd::LANES);
        let (step, pixels) = (self.conv.width.stride * size, sums.len() / size);
        assert!((pixels - 1) * step + taps[taps.len() - 1] + size <= inputs.len());
        assert!(self.lanes.len() == taps.len() * size && self.initial.len() >= size);
        for at in (0..self.channels.len()).step_by(lanes) {
            // SAFETY: the assertions cover every access, since the taps rise.
            unsafe {
                let (initial, mut first) =
                    (s.read(self.initial.as_ptr().add(at)), [s.splat(0.0); 3]);
                for tap in 0..taps.len().min(3) {
                    first[tap] = s.read(self.lanes.as_ptr().add(tap * size + at));
                }
                for x in 0..pixels {
                    let (window, mut sum) = (inputs.as_ptr().add(x * step + at), initial);
                    for tap in 0..taps.len() {
                        let weights = match taps.len() {
                            3 => first[tap],
                            _ => s.read(self.lanes.as_ptr().add(tap * size + at)),
                        };
                        sum = u.add_products(sum, [s.read(window.add(taps[tap])), weights]);
                    }
                    sum.write(sums.as_mut_ptr().add(x * size + at));
                }
            }
        }
    }
}
