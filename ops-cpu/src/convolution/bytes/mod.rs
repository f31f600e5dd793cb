//! Layers on 8-bit integers, with exact sums. Without VNNI or NEON's dot product no instruction for
//! bytes gives those, so they multiply pairs of 16-bit integers, in the routines for `f32`.

pub mod images;
mod lanes;
mod output;
mod rescale;
mod sink;
mod transforms;

use remx_nn_spec::integer::{largest, least};
use remx_sdk::DType;
use remx_sdk::simd::Level;

use self::output::Results;
pub use self::rescale::{Numbers, rescale};
use self::sink::Integers;
use self::transforms::Exact;
use super::panels::PanelSource;
use super::{Convolution, Filters, Method, depthwise, direct, winograd};
use crate::low_precision::{self, Data, Multiplier};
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

fn in_pairs(conv: &Convolution) -> Convolution {
    assert!(conv.groups == 1 && conv.is_valid());
    Convolution { channels: conv.channels.div_ceil(2), ..*conv }
}

/// The best level up to this one that multiplies pairs.
fn for_pairs(level: Level) -> Level {
    [level]
        .into_iter()
        .chain(Level::all())
        .find(|it| it.integers_per_lane() == 2)
        .expect("the portable level does")
}

/// The fastest way, if the weights allow it.
pub fn best_method(level: Level, conv: &Convolution) -> Method {
    match Multiplier::of_bytes(level) {
        _ if conv.groups > 1 => Method::Depthwise,
        Some(_) => Method::Direct,
        None => Method::best(for_pairs(level), &in_pairs(conv)),
    }
}

pub enum Weights {
    Bytes(low_precision::Weights),
    DepthwiseBytes(low_precision::depthwise::Weights),
    Pairs(Level, Method, Scratch),
    DepthwiseFloats(Level, Scratch),
}

impl Weights {
    /// From int8, as `[filters, channels, height, width]`. Where `method` might not be exact with
    /// these weights, one with smaller tiles takes its place.
    pub fn pack(level: Level, method: Method, conv: &Convolution, weight: &[u8]) -> Self {
        match (method, Multiplier::of_bytes(level)) {
            (Method::Direct, Some(multiplier)) => {
                Self::Bytes(low_precision::Weights::pack(multiplier, conv, weight))
            }
            (Method::Depthwise, Some(multiplier)) => Self::DepthwiseBytes(
                low_precision::depthwise::Weights::pack(multiplier, conv, weight),
            ),
            (Method::Depthwise, None) => {
                assert!(conv.is_depthwise() && conv.taps() <= EXACT_DEPTH);
                let floats: Vec<f32> = weight.iter().map(|&byte| f32::from(byte as i8)).collect();
                Self::DepthwiseFloats(level, depthwise::pack(level, conv, Filters::new(&floats)))
            }
            _ => Self::pack_pairs(for_pairs(level), method, conv, weight),
        }
    }

    fn pack_pairs(level: Level, method: Method, conv: &Convolution, weight: &[u8]) -> Self {
        let window = conv.channels * conv.taps();
        assert_eq!(weight.len(), conv.filters * window);
        let totals = |filter: &[u8]| {
            let signed = filter.iter().map(|&byte| i64::from(byte as i8));
            signed.fold([0, 0], |[above, below], x| [above + x.max(0), below - x.min(0)])
        };
        let largest_sum = 256 * weight.chunks(window).flat_map(totals).max().unwrap_or(0);
        let values = lanes::weights(weight, [conv.channels, conv.taps()]);
        let (conv, filters) = (&in_pairs(conv), Filters::new(&values));
        let (method, panels) = match method {
            Method::LargeTiles if Exact::holds(4, largest_sum) => {
                (method, winograd::pack::<Exact, 6>(level, conv, filters))
            }
            Method::LargeTiles | Method::SmallTiles if Exact::holds(2, largest_sum) => {
                (Method::SmallTiles, winograd::pack::<Exact, 4>(level, conv, filters))
            }
            _ => (Method::Direct, direct::pack(level, conv, filters)),
        };
        Self::Pairs(level, method, panels)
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
    assert!(dtype.size() == size_of::<f32>() || requantize.is_some());
    if let Some(Requantize { bias, factor, addend, .. }) = &requantize {
        let outputs = conv.batch * conv.output_plane() * conv.filters;
        assert!([bias.len(), factor.len()] == [conv.filters; 2]);
        assert!(addend.is_none_or(|(addend, _)| addend.bytes.len() == outputs));
    }
    let [low, high] = match dtype.is_float() {
        true => [f32::NEG_INFINITY, f32::INFINITY],
        false => [least(dtype) as f32, largest(dtype) as f32],
    };
    let limits = requantize.as_ref().map_or([low, high], |steps| steps.limits);
    let limits = limits.map(|limit| limit.clamp(low, high));
    let sink = Integers { out, dtype, requantize, limits, converts: dtype != DType::I32 };
    let filters = conv.filters;
    let data_for =
        |it: Multiplier| Data { bytes: data.bytes, is_shifted: it.shifts(data.is_signed) };
    // SAFETY: the caller's promise, and the assertions above.
    unsafe {
        match weights {
            Weights::Bytes(weights) => {
                let results = Results { multiplier: weights.multiplier(), filters, sink };
                low_precision::multiply(conv, data_for(results.multiplier), weights, &results)
            }
            Weights::DepthwiseBytes(weights) => {
                let results = Results { multiplier: weights.multiplier(), filters, sink };
                low_precision::depthwise::multiply(
                    conv,
                    data_for(results.multiplier),
                    weights,
                    &results,
                )
            }
            Weights::Pairs(level, method, panels) => {
                multiply_pairs(*level, *method, conv, data, panels, &sink)
            }
            Weights::DepthwiseFloats(level, panels) => {
                assert!(dtype != DType::I32);
                let sink = &Integers { converts: false, ..sink };
                match data.is_signed {
                    true => depthwise::multiply(*level, conv, data.as_signed(), panels, sink),
                    false => depthwise::multiply(*level, conv, data.bytes, panels, sink),
                }
            }
        }
    }
}

/// # Safety
/// As for [`run`].
unsafe fn multiply_pairs(
    level: Level,
    method: Method,
    conv: &Convolution,
    data: Bytes,
    panels: &[f32],
    sink: &Integers,
) {
    let values = &lanes::pairs(level, data, conv.channels);
    let (conv, panels) = (&in_pairs(conv), PanelSource::Packed(panels));
    let threads = conv.threads();
    // SAFETY: the caller's promise, and the level is one for pairs.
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
            _ => direct::multiply(level, threads, conv, (values, 0.0), panels, sink),
        }
    }
}
