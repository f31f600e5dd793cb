//! Layers on 8-bit integers, with exact sums. Four channels take the place of one `f32`.

use remx_nn_spec::integer::{largest, least};
use remx_sdk::DType;

use super::direct;
use super::tile::{Place, Sink};
use crate::conv::Convolution;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, Vector, hint, hint_write};
use crate::tasks::{self, Blocks};

/// The bytes in a value.
const QUAD: usize = 4;
/// Flipping this bit of a signed byte gives an unsigned one that is so much larger.
const SIGN: u8 = 128;

/// int8 or uint8.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub bytes: &'a [u8],
    pub is_signed: bool,
}

/// The operands of [`remx_nn_spec::integer::requantize`].
pub struct Requantize<'a> {
    /// One for each filter.
    pub bias: &'a [f32],
    /// One for each filter.
    pub factor: &'a [f32],
    /// As large as the output, with its factor.
    pub addend: Option<(Bytes<'a>, f32)>,
    pub is_rectified: bool,
}

fn in_quads(conv: &Convolution) -> Convolution {
    assert!(conv.groups == 1 && conv.is_valid());
    Convolution { channels: conv.channels.div_ceil(QUAD), ..*conv }
}

pub struct Weights {
    level: Level,
    panels: Scratch,
    /// For each filter, the bits of the `i32` that makes up for shifting signed data.
    corrections: Vec<f32>,
}

impl Weights {
    /// From int8, as `[filters, channels, height, width]`.
    pub fn pack(level: Level, conv: &Convolution, weight: &[u8]) -> Self {
        let (level, quads, taps) = (level.for_bytes(), in_quads(conv), conv.taps());
        let window = conv.channels * taps;
        assert_eq!(weight.len(), conv.filters * window);
        let panels = direct::panels(level, &quads).pack(|panel, packed| {
            packed.fill(0.0);
            for (column, filter) in panel.filters.clone().enumerate() {
                let quad_weights = weight[filter * window..][..window].chunks(QUAD * taps);
                for (quad, own) in quad_weights.enumerate() {
                    for tap in 0..taps {
                        let bytes =
                            std::array::from_fn(|i| own.get(i * taps + tap).map_or(0, |b| *b));
                        let row = tap * quads.channels + quad;
                        packed[row * panel.width + column] = f32::from_ne_bytes(bytes);
                    }
                }
            }
        });
        let correction = |filter: &[u8]| {
            let sum = filter.iter().fold(0i32, |sum, &byte| sum.wrapping_add((byte as i8).into()));
            f32::from_bits(sum.wrapping_mul(-i32::from(SIGN)) as u32)
        };
        Self { level, panels, corrections: weight.chunks(window).map(correction).collect() }
    }
}

/// Unsigned, and in whole quads.
fn widened(data: Bytes, channels: usize) -> Scratch {
    let (quads, pixels) = (channels.div_ceil(QUAD), data.bytes.len() / channels);
    let flip = u32::from_ne_bytes([if data.is_signed { SIGN } else { 0 }; QUAD]);
    let (mut out, threads) = (Scratch::new(pixels * quads), tasks::threads_for(data.bytes.len()));
    let blocks = Blocks::about(pixels, threads, 1);
    tasks::for_each_chunk(threads, &mut out, blocks.size * quads, |task, out| {
        let from = &data.bytes[blocks.get(task).start * channels..];
        // The bytes past a pixel's channels meet weights of zero, so they may be the next pixel's.
        let quad = |at: usize| {
            let last = || std::array::from_fn(|i| from.get(at + i).map_or(0, |byte| *byte));
            let bytes = from[at..].first_chunk().map_or_else(last, |bytes| *bytes);
            f32::from_bits(u32::from_ne_bytes(bytes) ^ flip)
        };
        if quads == 1 || channels.is_multiple_of(QUAD) {
            let step = channels.min(QUAD);
            out.iter_mut().enumerate().for_each(|(index, out)| *out = quad(index * step));
        } else {
            for (pixel, out) in out.chunks_mut(quads).enumerate() {
                out.iter_mut()
                    .enumerate()
                    .for_each(|(i, out)| *out = quad(pixel * channels + i * QUAD));
            }
        }
    });
    out
}

/// Without `requantize` the output is float32 or int32, and with it float32, int8 or uint8.
///
/// # Safety
/// `out` must have room for all results.
pub unsafe fn run(
    conv: &Convolution,
    data: Bytes,
    weights: &Weights,
    requantize: Option<Requantize>,
    (out, dtype): (*mut u8, DType),
) {
    assert_eq!(data.bytes.len(), conv.batch * conv.input_plane() * conv.channels);
    assert!(dtype.size() == QUAD || requantize.is_some());
    if let Some(Requantize { bias, factor, addend, .. }) = &requantize {
        let outputs = conv.batch * conv.output_plane() * conv.filters;
        assert!([bias.len(), factor.len(), weights.corrections.len()] == [conv.filters; 3]);
        assert!(addend.is_none_or(|(addend, _)| addend.bytes.len() == outputs));
    }
    let copy;
    // SAFETY: any four bytes are an `f32`.
    let values = match unsafe { data.bytes.align_to::<f32>() } {
        ([], values, []) if !data.is_signed && conv.channels.is_multiple_of(QUAD) => values,
        _ => {
            copy = widened(data, conv.channels);
            &copy[..]
        }
    };
    let blank = f32::from_ne_bytes([if data.is_signed { SIGN } else { 0 }; QUAD]);
    let corrections = data.is_signed.then_some(&weights.corrections[..]);
    let is_rectified = requantize.as_ref().is_some_and(|steps| steps.is_rectified);
    let mut limits = match dtype.is_float() {
        true => [f32::NEG_INFINITY, f32::INFINITY],
        false => [least(dtype) as f32, largest(dtype) as f32],
    };
    limits[0] = if is_rectified { 0.0 } else { limits[0] };
    let sink = Integers { out, dtype, corrections, requantize, limits };
    // SAFETY: the caller's promise, the assertions above, and the level is one for bytes.
    unsafe {
        direct::multiply(weights.level, &in_quads(conv), (values, blank), &weights.panels, &sink)
    }
}

struct Integers<'a> {
    out: *mut u8,
    dtype: DType,
    corrections: Option<&'a [f32]>,
    requantize: Option<Requantize<'a>>,
    limits: [f32; 2],
}

// SAFETY: whoever stores through it vouches for having those results to itself.
unsafe impl Sync for Integers<'_> {}

impl Sink for Integers<'_> {
    const OF_BYTES: bool = true;
    /// The output has no room for partial sums.
    const BLOCK_DEPTH: usize = usize::MAX;

    #[inline(always)]
    fn expect(&self, at: usize) {
        let size = if matches!(self.dtype, DType::F32 | DType::I32) { QUAD } else { 1 };
        hint_write(self.out.wrapping_add(at * size).cast());
        if let Some(Requantize { addend: Some((addend, _)), .. }) = &self.requantize {
            hint(addend.bytes.as_ptr().wrapping_add(at).cast());
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn store<S: Simd, const ROWS: usize>(
        &self,
        s: S,
        mut sums: [S::Vector; ROWS],
        to: Place,
    ) {
        let (out, dtype, Place { at, step, filter, count, .. }) = (self.out, self.dtype, to);
        if let Some(corrections) = self.corrections {
            let correction = s.load(&corrections[filter..]);
            for i in 0..ROWS {
                sums[i] = sums[i].add_integers(correction);
            }
        }
        if dtype != DType::I32 {
            for i in 0..ROWS {
                sums[i] = sums[i].convert_integers();
            }
        }
        // SAFETY: the caller's promise, and the addend is as large as the output.
        unsafe {
            if let Some(Requantize { bias, factor, addend, .. }) = &self.requantize {
                let (bias, factor) = (s.load(&bias[filter..]), s.load(&factor[filter..]));
                for i in 0..ROWS {
                    sums[i] = (sums[i] + bias) * factor;
                }
                if let Some((Bytes { bytes, is_signed }, by)) = *addend {
                    for i in 0..ROWS {
                        let from = bytes.as_ptr().add(at + i * step);
                        sums[i] = sums[i] + s.read_some_bytes(from, is_signed, count) * s.splat(by);
                    }
                }
                let (low, high) = (s.splat(self.limits[0]), s.splat(self.limits[1]));
                for i in 0..ROWS {
                    sums[i] = high.min_or(low.max_or(sums[i]));
                }
            }
            if matches!(dtype, DType::F32 | DType::I32) {
                for i in 0..ROWS {
                    s.write_some(sums[i], out.cast::<f32>().add(at + i * step), count);
                }
            } else {
                for i in 0..ROWS {
                    s.write_some_bytes(sums[i].round_ties_even(), out.add(at + i * step), count);
                }
            }
        }
    }
}
