//! The forward pass for NCHW operands, which are transposed one tile of pixels at a time.
//!
//! Where it can, a tile goes in strips of channels that stay in the first-level cache, and the
//! arithmetic on one strip hides the wait for the memory of the next.

use remx_sdk::simd::{Level, SQUARE};

use super::epilogue::Floats;
use super::panels::{Panel, Panels};
use super::patch::{Layout, Patch, Tiles};
use super::product::{Product, Sink};
use super::windows::Windows;
use super::winograd::transforms::{Input, Output, Transform};
use super::winograd::{self, LaneMaxima, Rounded, Sums, TransformedTiles};
use super::{Convolution, Epilogue, Method, Operands, direct};
use crate::matrix::microkernel::TILE_ROWS;
use crate::matrix::{Prefetch, transpose};
use crate::scratch::Scratch;
use crate::tasks::{self, Shared, address};

/// The data of a tile has about so many values, within bounds on its pixels.
const TILE_VALUES: usize = 32 << 10;
const TILE_PIXELS: [usize; 2] = [192, 512];
/// For Winograd's method it has so many of its tiles.
const WINOGRAD_TILES: usize = 32;
/// A window of up to so many channels is read from their planes, which are then not transposed.
const MOST_PLANES: usize = 32;

pub fn run(level: Level, operands: &Operands, out: &mut [f32]) {
    let Operands { conv, weights, .. } = operands;
    assert!(operands.epilogue.addend.is_none() && operands.epilogue.formula.is_none());
    let pixels = match weights.method.tile_side() {
        // Whole rows are faster to transpose, unless they are very long.
        Some(side) => {
            (conv.width.output().div_ceil(side)).clamp(WINOGRAD_TILES, 4 * WINOGRAD_TILES)
                * side
                * side
        }
        None => {
            // Neighbours both transpose the rows between them, so a tile must not be too low.
            let least = (4 * (conv.height.kernel - 1) * conv.width.output())
                .clamp(TILE_PIXELS[0], TILE_PIXELS[1]);
            (TILE_VALUES / conv.channels).clamp(least, TILE_PIXELS[1])
        }
    };
    let tiles = Tiles::new(conv.output_size(), pixels, weights.method.tile_side().unwrap_or(1));
    let (threads, count) = (conv.threads(), tiles.count());
    // Few tiles would not balance the threads. But where tiles change the order of a sum, the choice
    // must not follow the threads.
    let is_deep = conv.group_channels() * conv.taps() > Floats::BLOCK_DEPTH;
    let shares_tiles = match weights.method {
        Method::Depthwise => true,
        Method::Direct | Method::Padded if is_deep => false,
        _ => count >= 4 * threads || count.is_multiple_of(threads),
    };
    let Some(packed) = weights.packed.as_deref().filter(|_| shares_tiles) else {
        let copy =
            Layout::Nchw.nhwc_copy(level, operands.data, [conv.channels, conv.input_plane()]);
        let (data, mut sums) = (copy.as_deref().unwrap_or(operands.data), Scratch::new(out.len()));
        Operands { data, ..*operands }.run_nhwc(level, threads, &mut sums);
        return transpose(level, &sums, [conv.output_plane(), conv.filters], out);
    };
    let out = &Shared::new(out);
    tasks::run(threads, count, |index| {
        let tile = tiles.get(index);
        let (own, inputs) = Patch::under(level, Layout::Nchw, conv, &tile);
        let outputs = Patch::of_output(level, Layout::Nchw, conv, &tile);
        let operands = Operands { conv: own, ..*operands };
        let task = Task { level, operands, packed, inputs, outputs, pixels: tile.len(), out };
        match weights.method {
            // The panel of such a group would be transposed value by value.
            Method::Direct | Method::Padded if conv.groups > 1 && conv.group_filters() < SQUARE => {
                task.all_channels()
            }
            Method::Direct | Method::Padded => task.direct(&match conv.group_channels() {
                ..=MOST_PLANES => Windows::in_planes(level, conv, &tile, operands.data),
                _ => Windows::in_patch(&own, &task.inputs, operands.data),
            }),
            Method::SmallTiles => task.winograd::<2, 4>(),
            Method::LargeTiles => task.winograd::<4, 6>(),
            Method::Depthwise => task.all_channels(),
        }
    });
}

/// One tile of the output, which no other task touches.
struct Task<'a> {
    level: Level,
    /// Their convolution is that of the patch of `inputs`, which is yet to be read from their data.
    operands: Operands<'a>,
    packed: &'a [f32],
    inputs: Patch,
    outputs: Patch,
    pixels: usize,
    out: &'a Shared<'a>,
}

impl Task<'_> {
    fn direct(&self, windows: &Windows) {
        let (level, conv) = (self.level, &self.operands.conv);
        self.by_panels(direct::panels(level, conv), self.pixels, |panel, sink, prefetch| {
            let product = windows.product(conv, panel, &self.packed[panel.place.clone()], sink);
            let (filters, out_step, prefetch) = (0..panel.width, panel.width, Some(prefetch));
            // SAFETY: the windows are those of the tile, for which the sink has room.
            unsafe { Product { filters, first: 0, out_step, prefetch, ..product }.run(level) }
        });
    }

    fn winograd<const TILE: usize, const SIDE: usize>(&self)
    where
        Input: Transform<SIDE, SIDE>,
        Output: Transform<SIDE, TILE>,
    {
        let (level, Operands { conv, data, weights, .. }) = (self.level, &self.operands);
        let gains = &weights.screen.as_ref().expect("the weights have been screened").gains;
        let mut tiles = TransformedTiles::<TILE, SIDE>::of_all(level, conv, conv.channels);
        let mut maxima = LaneMaxima::new(level, conv.output_size());
        let source = (&self.inputs, *data, 0..conv.channels);
        tiles.read_patch::<Input, SIDE>(source, |strip, pixels, step| {
            maxima.raise([(0, pixels)].into_iter(), step, &gains[strip])
        });
        if !winograd::outliers(level, &maxima.into_magnitudes(), TILE).is_empty() {
            return self.all_channels();
        }
        let rows = tiles.len().next_multiple_of(TILE_ROWS) * SIDE * SIDE;
        self.by_panels(winograd::panels(level, conv, SIDE), rows, |panel, sink, prefetch| {
            let own = Convolution { filters: panel.width, ..*conv };
            let mut sums = Sums::new(&tiles, 0..panel.width);
            sums.add_fetching::<Rounded>(
                0..conv.channels,
                &self.packed[panel.place.clone()],
                prefetch,
            );
            // SAFETY: the sink has room for that many filters of the tile.
            unsafe { sums.store::<Rounded>(1, &own, sink) }
        });
    }

    /// Has `store` write each panel's filters, from 0 on, in pixels as wide as the panel. Their
    /// place in the output is fetched meanwhile, during so many `rows` of products.
    fn by_panels(&self, panels: Panels, rows: usize, store: impl Fn(&Panel, &Floats, &Prefetch)) {
        let all = self.operands.epilogue;
        // SAFETY: only the address is taken.
        let out = address(unsafe { self.out.cells() });
        for panel in (0..panels.count()).map(|index| panels.get(index)) {
            let (mut sums, filters) = (Scratch::new(self.pixels * panel.width), &panel.filters);
            let [scale, shift] = [all.scale, all.shift].map(|each| Some(&each?[filters.clone()]));
            let sink = Floats::new(sums.as_mut_ptr(), Epilogue { scale, shift, ..all });
            store(&panel, &sink, &self.outputs.prefetch(out, filters.clone(), rows));
            // SAFETY: the tile is this task's.
            unsafe { self.outputs.write(&sums, panel.width, panel.filters, self.out) };
        }
    }

    /// Runs the NHWC routine on a copy of the whole patch.
    fn all_channels(&self) {
        let Convolution { channels, filters, .. } = self.operands.conv;
        let data = &self.inputs.read(self.operands.data, 0..channels, channels);
        let mut sums = Scratch::new(self.pixels * filters);
        Operands { data, ..self.operands }.run_nhwc(self.level, 1, &mut sums);
        // SAFETY: the tile is this task's.
        unsafe { self.outputs.write(&sums, filters, 0..filters, self.out) };
    }
}
