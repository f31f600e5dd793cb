//! Layers on 8-bit integers, with exact sums. Two or four channels take the place of one `f32`.

mod lanes;
mod sink;
mod transforms;

use remx_nn_spec::integer::{largest, least};
use remx_sdk::DType;
use remx_sdk::simd::Level;

use self::lanes::{QUAD, SIGN};
use self::sink::Integers;
use self::transforms::Exact;
use super::panels::PanelSource;
use super::{Convolution, Filters, Method, depthwise, direct, winograd};
use crate::scratch::Scratch;

/// float32 holds each sum of so many products of bytes exactly.
pub const EXACT_DEPTH: usize = 512;

/// int8 or uint8.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub bytes: &'a [u8],
    pub is_signed: bool,
}

impl Bytes<'_> {
    pub fn as_signed(&self) -> &[i8] {
        // SAFETY: any byte is an `i8`.
        unsafe { self.bytes.align_to().1 }
    }
}

/// The operands of [`remx_nn_spec::integer::requantize`].
pub struct Requantize<'a> {
    /// One for each filter.
    pub bias: &'a [f32],
    /// One for each filter.
    pub factor: &'a [f32],
    /// As large as the output, with its factor.
    pub addend: Option<(Bytes<'a>, f32)>,
    /// The least and the largest result.
    pub limits: [f32; 2],
}

fn in_lanes(level: Level, conv: &Convolution) -> Convolution {
    assert!(conv.groups == 1 && conv.is_valid());
    Convolution { channels: conv.channels.div_ceil(level.integers_per_lane()), ..*conv }
}

/// The fastest way, if the weights allow it.
pub fn best_method(level: Level, conv: &Convolution) -> Method {
    let level = level.for_bytes();
    match level.integers_per_lane() {
        _ if conv.groups > 1 => Method::Depthwise,
        QUAD => Method::Direct,
        _ => Method::best(level, &in_lanes(level, conv)),
    }
}

pub struct Weights {
    level: Level,
    method: Method,
    panels: Scratch,
    /// For each filter, the bits of the `i32` that makes up for shifting signed data.
    corrections: Vec<f32>,
}

impl Weights {
    /// From int8, as `[filters, channels, height, width]`. Where `method` might not be exact with
    /// these weights, one with smaller tiles takes its place.
    pub fn pack(level: Level, method: Method, conv: &Convolution, weight: &[u8]) -> Self {
        if method == Method::Depthwise {
            assert!(conv.is_depthwise() && conv.taps() <= EXACT_DEPTH);
            let floats: Vec<f32> = weight.iter().map(|&byte| f32::from(byte as i8)).collect();
            let panels = depthwise::pack(level, conv, Filters::new(&floats));
            return Self { level, method, panels, corrections: Vec::new() };
        }
        let (level, window) = (level.for_bytes(), conv.channels * conv.taps());
        assert_eq!(weight.len(), conv.filters * window);
        let totals = |filter: &[u8]| {
            let signed = filter.iter().map(|&byte| i64::from(byte as i8));
            signed.fold([0, 0], |[above, below], x| [above + x.max(0), below - x.min(0)])
        };
        let totals: Vec<[i64; 2]> = weight.chunks(window).map(totals).collect();
        let largest_sum = 256 * totals.as_flattened().iter().max().unwrap_or(&0);
        let values =
            lanes::weights(level.integers_per_lane(), weight, [conv.channels, conv.taps()]);
        let conv = &in_lanes(level, conv);
        let (method, panels) = match method {
            Method::LargeTiles if Exact::holds(4, largest_sum) => {
                (method, winograd::pack::<Exact, 6>(level, conv, Filters::new(&values)))
            }
            Method::LargeTiles | Method::SmallTiles if Exact::holds(2, largest_sum) => {
                (Method::SmallTiles, winograd::pack::<Exact, 4>(level, conv, Filters::new(&values)))
            }
            _ => (Method::Direct, direct::pack(level, conv, Filters::new(&values))),
        };
        let correction = |[above, below]: [i64; 2]| (below - above) * i64::from(SIGN);
        let corrections = totals.into_iter().map(|own| f32::from_bits(correction(own) as u32));
        Self { level, method, panels, corrections: corrections.collect() }
    }
}

/// Without `requantize` the output is float32 or, unless the layer is depthwise, int32. With it,
/// the output is float32, int8 or uint8.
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
        assert!([bias.len(), factor.len()] == [conv.filters; 2]);
        assert!(addend.is_none_or(|(addend, _)| addend.bytes.len() == outputs));
    }
    let Weights { level, method, ref panels, .. } = *weights;
    let [low, high] = match dtype.is_float() {
        true => [f32::NEG_INFINITY, f32::INFINITY],
        false => [least(dtype) as f32, largest(dtype) as f32],
    };
    let limits = requantize.as_ref().map_or([low, high], |steps| steps.limits);
    let limits = limits.map(|limit| limit.clamp(low, high));
    let sink = Integers { out, dtype, corrections: None, requantize, limits, converts: false };
    if method == Method::Depthwise {
        assert!(dtype != DType::I32);
        // SAFETY: the caller's promise, and the assertions above.
        return unsafe {
            match data.is_signed {
                true => depthwise::multiply(level, conv, data.as_signed(), panels, &sink),
                false => depthwise::multiply(level, conv, data.bytes, panels, &sink),
            }
        };
    }
    assert_eq!(weights.corrections.len(), conv.filters);
    let is_in_quads = level.integers_per_lane() == QUAD;
    let copy;
    // SAFETY: any four bytes are an `f32`.
    let values = match unsafe { data.bytes.align_to::<f32>() } {
        ([], values, [])
            if is_in_quads && !data.is_signed && conv.channels.is_multiple_of(QUAD) =>
        {
            values
        }
        _ => {
            copy = match is_in_quads {
                true => lanes::quads(data, conv.channels),
                false => lanes::pairs(level, data, conv.channels),
            };
            &copy[..]
        }
    };
    let is_shifted = is_in_quads && data.is_signed;
    let blank = f32::from_ne_bytes([if is_shifted { SIGN } else { 0 }; QUAD]);
    let corrections = is_shifted.then_some(&weights.corrections[..]);
    let sink = &Integers { corrections, converts: dtype != DType::I32, ..sink };
    let (conv, panels) = (&in_lanes(level, conv), PanelSource::Packed(panels));
    let threads = conv.threads();
    // SAFETY: the caller's promise, the assertions above, and the level is one for bytes.
    unsafe {
        match method {
            Method::LargeTiles => winograd::multiply::<Exact, 4, 6>(
                level,
                threads,
                conv,
                values,
                panels,
                sink,
                &|_| (),
            ),
            Method::SmallTiles => winograd::multiply::<Exact, 2, 4>(
                level,
                threads,
                conv,
                values,
                panels,
                sink,
                &|_| (),
            ),
            _ => direct::multiply(level, threads, conv, (values, blank), panels, sink),
        }
    }
}
