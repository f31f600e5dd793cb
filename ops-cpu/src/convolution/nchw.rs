//! The forward pass for NCHW operands, which are transposed one tile of pixels at a time.
//!
//! Where it can, a tile goes in strips of channels that stay in the first-level cache, and the
//! arithmetic on one strip hides the wait for the memory of the next.

use super::epilogue::Floats;
use super::panels::{Panel, Panels};
use super::patch::{Layout, Patch, Tile, Tiles};
use super::product::Product;
use super::windows::Windows;
use super::winograd::transforms::{Input, Output, Transform};
use super::winograd::{self, LaneMaxima, Rounded, TransformedTiles};
use super::{Convolution, Epilogue, Method, Operands, direct};
use crate::matrix::microkernel::TILE_ROWS;
use crate::matrix::{Prefetch, transpose};
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Shared, address};

/// The data of a tile has about so many values, within bounds on its pixels, or so many of Winograd's tiles.
const TILE_VALUES: usize = 32 << 10;
const TILE_PIXELS: [usize; 2] = [192, 512];
const WINOGRAD_TILES: usize = 32;

pub fn run(level: Level, operands: &Operands, out: &mut [f32]) {
    let Operands { conv, weights, .. } = operands;
    assert!(operands.epilogue.addend.is_none());
    let pixels = match weights.method.tile_side() {
        Some(side) => WINOGRAD_TILES * side * side,
        None => {
            // Neighbours both transpose the rows between them, so a tile must not be too low.
            let least = (4 * (conv.height.kernel - 1) * conv.width.output())
                .clamp(TILE_PIXELS[0], TILE_PIXELS[1]);
            (TILE_VALUES / conv.channels).clamp(least, TILE_PIXELS[1])
        }
    };
    let tiles = Tiles::new(conv.output_size(), pixels, weights.method.tile_side().unwrap_or(1));
    let (threads, count) = (conv.threads(), tiles.count());
    // Few tiles would not balance the threads. Only depthwise sums depend on which way is taken.
    let shares_tiles = count >= 4 * threads
        || count.is_multiple_of(threads)
        || weights.method == Method::Depthwise;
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
        let patch = Patch::of(conv.output_size(), conv.filters, &tile, 0);
        let task = Task { level, operands, packed, tile, patch, out };
        match weights.method {
            Method::Direct | Method::Padded => task.direct(),
            Method::SmallTiles => task.winograd::<2, 4>(),
            Method::LargeTiles => task.winograd::<4, 6>(),
            Method::Depthwise => task.all_channels(),
        }
    });
}

/// One tile of the output, which no other task touches.
struct Task<'a> {
    level: Level,
    operands: &'a Operands<'a>,
    packed: &'a [f32],
    tile: Tile,
    patch: Patch,
    out: &'a Shared<'a>,
}

impl Task<'_> {
    fn direct(&self) {
        let (level, Operands { conv, data, .. }) = (self.level, self.operands);
        let windows = Windows::in_patch(level, conv, (data, Layout::Nchw), 0.0, &self.tile);
        self.by_panels(direct::panels(level, conv), self.tile.len(), |panel, sink, prefetch| {
            let product = windows.product(conv, panel, &self.packed[panel.place.clone()], sink);
            let (filters, out_step) = (0..panel.filters.len(), panel.width);
            // SAFETY: the windows are those of the tile, for which the sink has room.
            unsafe {
                Product { filters, first: 0, out_step, prefetch: Some(prefetch), ..product }
                    .run(level)
            }
        });
    }

    fn winograd<const TILE: usize, const SIDE: usize>(&self)
    where
        Input: Transform<SIDE, SIDE>,
        Output: Transform<SIDE, TILE>,
    {
        let (level, Operands { conv, data, weights, .. }) = (self.level, self.operands);
        let screen =
            weights.screen.as_ref().expect("the method needs weights that have been screened");
        let (own, patch) = Patch::under(conv, &self.tile);
        let (mut inputs, mut maxima) = (
            TransformedTiles::<TILE, SIDE>::of_all(&own, own.channels),
            LaneMaxima::new(level, own.output_size()),
        );
        inputs.read_patch::<Input, SIDE>(
            level,
            (&patch, own.input_size()),
            (data, Layout::Nchw),
            0..conv.channels,
            |strip, pixels| {
                maxima.raise(
                    [(0, pixels)].into_iter(),
                    strip.len().next_multiple_of(level.lanes()),
                    &screen.gains[strip],
                )
            },
        );
        if !winograd::outliers(level, &maxima.into_magnitudes(), TILE).is_empty() {
            return self.all_channels();
        }
        let rows = inputs.len().next_multiple_of(TILE_ROWS) * SIDE * SIDE;
        self.by_panels(winograd::panels(level, conv, SIDE), rows, |panel, sink, prefetch| {
            let (own, packed) =
                (Convolution { filters: panel.width, ..own }, &self.packed[panel.place.clone()]);
            // SAFETY: the sink has room for that many filters of the tile.
            unsafe {
                inputs.multiply::<Rounded>(
                    level,
                    &own,
                    (packed, 0..panel.filters.len()),
                    sink,
                    Some(prefetch),
                )
            }
        });
    }

    /// Has `multiply` store each panel's filters, from 0 on, in pixels as wide as the panel. Their
    /// place in the output is fetched meanwhile, during so many `rows` of products.
    fn by_panels(
        &self,
        panels: Panels,
        rows: usize,
        multiply: impl Fn(&Panel, &Floats, &Prefetch),
    ) {
        let epilogue = self.operands.epilogue;
        // SAFETY: only the address is taken.
        let out = address(unsafe { self.out.cells() });
        for panel in (0..panels.count()).map(|index| panels.get(index)) {
            let mut sums = Scratch::new(self.tile.len() * panel.width);
            let [scale, shift] = [epilogue.scale, epilogue.shift]
                .map(|all| all.map(|all| &all[panel.filters.clone()]));
            let sink =
                Floats { out: sums.as_mut_ptr(), epilogue: &Epilogue { scale, shift, ..epilogue } };
            multiply(
                &panel,
                &sink,
                &self.patch.prefetch((out, Layout::Nchw), panel.filters.clone(), rows),
            );
            // SAFETY: the tile is this task's.
            unsafe {
                self.patch.write(
                    self.level,
                    (&sums, panel.width),
                    panel.filters,
                    (self.out, Layout::Nchw),
                )
            };
        }
    }

    /// Runs the NHWC routine on a copy of the whole patch.
    fn all_channels(&self) {
        let (level, Operands { conv, data, .. }) = (self.level, self.operands);
        let (own, patch) = Patch::under(conv, &self.tile);
        let data = &patch.read(level, (data, Layout::Nchw), 0..conv.channels, (conv.channels, 0.0));
        let mut sums = Scratch::new(self.tile.len() * conv.filters);
        Operands { conv: own, data, ..*self.operands }.run_nhwc(level, 1, &mut sums);
        // SAFETY: the tile is this task's.
        unsafe {
            self.patch.write(
                level,
                (&sums, conv.filters),
                0..conv.filters,
                (self.out, Layout::Nchw),
            )
        };
    }
}
