//! A convolution's weights, packed for a method that their values allow.

use std::ops::Range;
use std::sync::OnceLock;

use remx_sdk::simd::{Level, hint_all, vectorized};

use super::panels::{Fill, PanelSource};
use super::winograd::{self, Rounded, Screen};
use super::{Convolution, Method, depthwise, direct};
use crate::matrix::Matrix;
use crate::scratch::Scratch;

/// The weights as they were given.
#[derive(Clone, Copy)]
pub struct Filters<'a> {
    pub values: &'a [f32],
    /// They are those of the convolution whose data gradient this one is: within each group,
    /// filters and channels have changed places, and the taps are in reverse order.
    pub is_mirrored: bool,
}

impl<'a> Filters<'a> {
    pub fn new(values: &'a [f32]) -> Self {
        Self { values, is_mirrored: false }
    }

    pub(super) fn are_finite(&self, level: Level) -> bool {
        vectorized!(level, _s => self.values.iter().fold(true, |all, x| all & x.is_finite()))
    }

    /// Where a tap is among those of its kernel.
    #[inline(always)]
    pub(super) fn place(&self, tap: usize, taps: usize) -> usize {
        if self.is_mirrored { taps - 1 - tap } else { tap }
    }

    /// Copies some `filters` of one group to rows of `width` values, as `[channel][place of a tap]`.
    pub(super) fn copy_to(
        &self,
        level: Level,
        conv: &Convolution,
        [filters, channels]: [&Range<usize>; 2],
        (rows, width): (&mut [f32], usize),
    ) {
        let (taps, group_filters) = (conv.taps(), conv.group_filters());
        let window = conv.group_channels() * taps;
        if !self.is_mirrored {
            let from = &self.values[filters.start * window + channels.start * taps..];
            let shape = [channels.len() * taps, filters.len()];
            return Matrix::new(from, shape, [1, window]).pack(level, rows, width);
        }
        let (group, first) = (filters.start / group_filters, filters.start % group_filters);
        let step = group_filters * taps;
        let from =
            &self.values[group * group_filters * window + channels.start * step + first * taps..];
        if taps == 1 {
            let shape = [channels.len(), filters.len()];
            return Matrix::row_major(from, shape, step).pack(level, rows, width);
        }
        let kernels = from.chunks(step).take(channels.len());
        for (from, rows) in kernels.zip(rows.chunks_mut(taps * width)) {
            hint_all(from.as_ptr().wrapping_add(4 * step), taps * filters.len());
            Matrix::new(from, [taps, filters.len()], [1, taps]).pack(level, rows, width);
        }
    }
}

pub struct Weights {
    pub method: Method,
    /// None if each panel is packed just before its only use, straight into the cache.
    pub(super) packed: Option<Scratch>,
    pub(super) screen: Option<Screen>,
    /// Mirrored weights in the plain order, once an outlier of Winograd's method needs them.
    pub(super) plain: OnceLock<Scratch>,
}

impl Weights {
    /// For any number of calls. They depend on the filters, the groups and `preferred` alone.
    pub fn new(level: Level, preferred: Method, conv: &Convolution, filters: Filters) -> Self {
        let mut weights = Self::unpacked(level, preferred, conv, filters);
        if weights.screen.is_none() {
            weights.method = match filters.are_finite(level) {
                true if preferred == Method::Depthwise => preferred,
                true => Method::Direct,
                false => Method::Padded,
            };
        }
        weights.pack(level, conv, filters)
    }

    fn pack(self, level: Level, conv: &Convolution, filters: Filters) -> Self {
        let packed = Some(match self.method {
            Method::Direct | Method::Padded => direct::pack(level, conv, filters),
            Method::Depthwise => depthwise::pack(level, conv, filters),
            Method::SmallTiles => winograd::pack::<Rounded, 4>(level, conv, filters),
            Method::LargeTiles => winograd::pack::<Rounded, 6>(level, conv, filters),
        });
        Self { packed, ..self }
    }

    pub fn for_one_call(
        level: Level,
        preferred: Method,
        conv: &Convolution,
        filters: Filters,
    ) -> Self {
        let reads_panels_once = match preferred.tile_side() {
            Some(side) => winograd::is_one_band(conv, side),
            None => preferred != Method::Depthwise && direct::is_one_block(conv),
        };
        if reads_panels_once {
            return Self::unpacked(level, preferred, conv, filters);
        }
        if preferred == Method::Direct && conv.height.pad + conv.width.pad == 0 {
            // Without padding it does not matter whether the weights are finite.
            let weights =
                Self { method: preferred, ..Self::unpacked(level, preferred, conv, filters) };
            return weights.pack(level, conv, filters);
        }
        Self::new(level, preferred, conv, filters)
    }

    pub(super) fn source<'a>(&'a self, filters: Filters<'a>, fill: Fill<'a>) -> PanelSource<'a> {
        let deferred = PanelSource::Deferred(fill, filters.values);
        self.packed.as_deref().map_or(deferred, PanelSource::Packed)
    }

    fn unpacked(level: Level, preferred: Method, conv: &Convolution, filters: Filters) -> Self {
        let screen = preferred.tile_side().and_then(|_| Screen::new(level, conv, filters));
        let method = if screen.is_some() { preferred } else { Method::Padded };
        Self { method, packed: None, screen, plain: OnceLock::new() }
    }
}
