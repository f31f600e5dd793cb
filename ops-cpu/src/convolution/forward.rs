//! The forward pass: the choice of a method, and running it in either layout.

use remx_sdk::simd::Level;

use super::{
    Convolution, Epilogue, Filters, Layout, Prologue, Weights, depthwise, direct, nchw, winograd,
};

/// Below this many cycles, Winograd's method does not pay for screening and transforming weights.
const LEAST_WINOGRAD_COST: usize = 60_000;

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
    /// For weights that are packed once and kept.
    pub fn best(level: Level, conv: &Convolution) -> Self {
        Self::cheapest(level, conv, false)
    }

    /// For weights that are packed for one call, as in training.
    pub fn best_for_one_call(level: Level, conv: &Convolution) -> Self {
        Self::cheapest(level, conv, true)
    }

    fn cheapest(level: Level, conv: &Convolution, counts_packing: bool) -> Self {
        if conv.groups > 1 && conv.group_channels() == 1 && conv.group_filters() < level.lanes() {
            return Self::Depthwise;
        }
        let direct = direct::cost(level, conv, counts_packing);
        if !winograd::is_possible(conv) || counts_packing && direct < LEAST_WINOGRAD_COST {
            return Self::Direct;
        }
        let costs = [
            (direct, Self::Direct),
            (winograd::cost(level, conv, 2, counts_packing), Self::SmallTiles),
            (winograd::cost(level, conv, 4, counts_packing), Self::LargeTiles),
        ];
        costs.into_iter().min_by_key(|&(cost, _)| cost).map_or(Self::Direct, |(_, method)| method)
    }

    /// The side of a tile of outputs, for Winograd's method.
    pub fn tile_side(self) -> Option<usize> {
        match self {
            Self::SmallTiles => Some(2),
            Self::LargeTiles => Some(4),
            _ => None,
        }
    }
}

/// What a forward pass reads. None of it is empty.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub conv: Convolution,
    pub data: &'a [f32],
    pub filters: Filters<'a>,
    /// Made from `filters`.
    pub weights: &'a Weights,
    pub epilogue: Epilogue<'a>,
}

impl Operands<'_> {
    /// The epilogue may have an addend or a formula only in NHWC.
    pub fn run(&self, level: Level, layout: Layout, out: &mut [f32]) {
        self.conv.check(self.data, self.filters.values, out);
        self.epilogue.check(self.conv.filters, out.len());
        let _flushing = crate::subnormals::flush();
        match layout {
            Layout::Nhwc => self.run_nhwc(level, self.conv.threads(), out),
            Layout::Nchw => nchw::run(level, self, out),
        }
    }

    /// The results are NHWC. The method must be a direct one.
    pub fn run_after(&self, level: Level, prologue: Prologue, out: &mut [f32]) {
        self.conv.check(self.data, self.filters.values, out);
        self.epilogue.check(self.conv.filters, out.len());
        assert!(matches!(self.weights.method, Method::Direct | Method::Padded));
        let _flushing = crate::subnormals::flush();
        direct::run(level, self.conv.threads(), self, Some(prologue), out)
    }

    pub(super) fn run_nhwc(&self, level: Level, threads: usize, out: &mut [f32]) {
        match self.weights.method {
            Method::Direct | Method::Padded => direct::run(level, threads, self, None, out),
            Method::Depthwise => depthwise::run(level, threads, self, out),
            Method::SmallTiles => winograd::run::<2, 4>(level, threads, self, out),
            Method::LargeTiles => winograd::run::<4, 6>(level, threads, self, out),
        }
    }
}

impl Convolution {
    /// For weights that may have changed since the last call. No operand may be empty.
    pub fn forward(
        &self,
        level: Level,
        layout: Layout,
        [data, weight]: [&[f32]; 2],
        epilogue: Epilogue,
        out: &mut [f32],
    ) {
        let (method, filters) = (Method::best_for_one_call(level, self), Filters::new(weight));
        let weights = &Weights::for_one_call(level, method, self, filters);
        Operands { conv: *self, data, filters, weights, epilogue }.run(level, layout, out);
    }
}
