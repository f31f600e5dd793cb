//! Convolutions, dense layers and pooling for prediction, on images with the channels last.
//!
//! The weights are packed once. A layer also applies what usually follows it, while its results are
//! still in registers. The order of every sum depends on the shapes and the instruction set alone.

pub mod bytes;
mod depthwise;
mod direct;
mod finish;
mod panels;
pub mod pooling;
#[cfg(test)]
mod tests;
mod tile;
mod weights;
pub mod widened;
mod windows;
mod winograd;

pub use self::finish::Finish;
pub use self::weights::Weights;
use self::winograd::Rounded;
use crate::conv::Convolution;
use crate::conv::winograd::Screen;
use crate::scratch::Scratch;
use crate::simd::Level;

/// How a convolution is computed. Each way packs the weights differently.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub enum Method {
    Direct,
    /// As `Direct`, but it skips no padding: times a weight that is not finite, that is NaN.
    Padded,
    Depthwise,
    /// Winograd's, for 2x2 outputs at a time.
    SmallTiles,
    /// Winograd's, for 4x4.
    LargeTiles,
}

impl Method {
    pub fn best(level: Level, conv: &Convolution) -> Self {
        if conv.groups > 1 && conv.group_channels() == 1 && conv.group_filters() < level.lanes() {
            return Self::Depthwise;
        }
        if !winograd::is_possible(level, conv) {
            return Self::Direct;
        }
        let costs = [
            (direct::cost(level, conv), Self::Direct),
            (winograd::cost(level, conv, 2), Self::SmallTiles),
            (winograd::cost(level, conv, 4), Self::LargeTiles),
        ];
        costs.into_iter().min_by_key(|&(cost, _)| cost).map_or(Self::Direct, |(_, method)| method)
    }

    /// From `[filters, channels / groups, height, width]`.
    pub fn pack(self, level: Level, conv: &Convolution, weight: &[f32]) -> Scratch {
        assert_eq!(weight.len(), conv.filters * conv.group_channels() * conv.taps());
        match self {
            Self::Direct | Self::Padded => direct::pack(level, conv, weight),
            Self::Depthwise => depthwise::pack(level, conv, weight),
            Self::SmallTiles => winograd::pack::<Rounded, 4>(level, conv, weight),
            Self::LargeTiles => winograd::pack::<Rounded, 6>(level, conv, weight),
        }
    }

    /// No operand may be empty.
    pub fn run(self, level: Level, layer: &Layer, out: &mut [f32]) {
        let Layer { conv, data, finish, .. } = layer;
        assert!(conv.is_valid() && !data.is_empty() && !out.is_empty());
        assert_eq!(data.len(), conv.batch * conv.input_plane() * conv.channels);
        assert_eq!(out.len(), conv.batch * conv.output_plane() * conv.filters);
        finish.check(conv.filters, out.len());
        match self {
            Self::Direct => direct::run(level, layer, 0.0, out),
            Self::Padded => direct::run(level, layer, -0.0, out),
            Self::Depthwise => depthwise::run(level, layer, out),
            Self::SmallTiles => winograd::run::<2, 4>(level, layer, out),
            Self::LargeTiles => winograd::run::<4, 6>(level, layer, out),
        }
    }
}

/// The operands of one run.
pub struct Layer<'a> {
    pub conv: Convolution,
    /// `[batch, height, width, channels]`
    pub data: &'a [f32],
    /// From [`Method::pack`].
    pub weights: &'a [f32],
    /// For Winograd's method: what finds the outputs that it spoils, and the weights as given.
    pub screened: Option<(&'a Screen, &'a [f32])>,
    pub finish: Finish<'a>,
}
