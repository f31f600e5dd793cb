//! 3x3 convolutions by Winograd's method, for tiles of `TILE` outputs from `SIDE` inputs a side.
//!
//! Tiles and kernels are transformed to points, where the convolution is one matrix product for each.
//! Rounding errors are several times those of a direct sum. Where a tile would pass them, or an
//! infinity or NaN, to a result that does not read their source, that result is computed directly.

mod magnitudes;
mod outliers;
mod screen;
mod sums;
mod terms;
mod tiles;
pub mod transforms;
mod weight_gradient;

use std::ops::Range;
use std::sync::Mutex;

pub use self::magnitudes::{LaneMaxima, Magnitudes};
pub use self::screen::{Screen, outliers};
pub use self::sums::Sums;
pub use self::terms::Terms;
pub use self::tiles::TransformedTiles;
use remx_sdk::simd::{Level, Simd, Vector, vectorized};

use self::transforms::{Input, Output, Transform, Weight, map_square};
pub use self::weight_gradient::weight_gradient;
use super::direct::product_cost;
use super::epilogue::Floats;
use super::panels::{Panel, PanelSource, Panels};
use super::patch::Tile;
use super::product::{Place, Sink};
use super::{Axis, Convolution, Filters, Operands};
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, Shared, address, unravel};

const TAPS: usize = 9;
/// The tiles that are multiplied together: enough to pay for streaming the weights past them.
const BAND_TILES: usize = 54;
/// Fewer are enough if the weights, with no more than so many values, stay in the second-level cache.
const LEAST_BAND_TILES: usize = 12;
const CACHED_WEIGHTS: usize = 160 << 10;
/// Weights that are used once are packed and multiplied so many channels at a time, in that cache.
const CACHED_CHANNELS: usize = 64;
/// The channels whose kernels are transformed together, in the first-level cache.
const PACKED_CHANNELS: usize = 32;

/// NHWC images, and how far before their corner the first tile starts.
#[derive(Clone, Copy)]
struct Images<'a> {
    values: &'a [f32],
    channels: usize,
    size: [usize; 2],
    pad: [usize; 2],
}

impl<'a> Images<'a> {
    fn data(conv: &Convolution, values: &'a [f32]) -> Self {
        let Convolution { channels, height, width, .. } = *conv;
        Self { values, channels, size: [height.input, width.input], pad: [height.pad, width.pad] }
    }

    /// Where a pixel starts, unless it is padding. Its row and column count the padding.
    #[inline(always)]
    fn start(&self, image: usize, row: usize, column: usize) -> Option<usize> {
        let (y, x) = (row.wrapping_sub(self.pad[0]), column.wrapping_sub(self.pad[1]));
        let [height, width] = self.size;
        (y < height && x < width).then(|| ((image * height + y) * width + x) * self.channels)
    }
}

/// The transforms for one kind of number.
pub trait Arithmetic {
    /// As for a [`Sink`].
    const OF_INTEGERS: bool;
    type Input;
    type Weight;
    type Output;

    /// From what the output's transform gives.
    fn result<S: Simd, const TILE: usize>(s: S, sum: S::Vector) -> S::Vector;
}

pub struct Rounded;

impl Arithmetic for Rounded {
    const OF_INTEGERS: bool = false;
    type Input = Input;
    type Weight = Weight;
    type Output = Output;

    #[inline(always)]
    fn result<S: Simd, const TILE: usize>(_: S, sum: S::Vector) -> S::Vector {
        sum
    }
}

pub fn is_possible(conv: &Convolution) -> bool {
    let plain = |axis: &Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
    let is_dense = conv.groups == 1 && plain(&conv.height) && plain(&conv.width);
    is_dense && conv.channels.min(conv.filters) >= 16
}

/// The images, rows and columns of tiles.
fn grid(conv: &Convolution, tile: usize) -> [usize; 3] {
    [conv.batch, conv.height.output().div_ceil(tile), conv.width.output().div_ceil(tile)]
}

/// Whether all tiles pass each panel in one go, so that it need not be packed beforehand.
pub fn is_one_band(conv: &Convolution, tile: usize) -> bool {
    grid(conv, tile).iter().product::<usize>() <= (BAND_TILES * 4 / 3).min(conv.filters / 2)
}

/// Roughly, in cycles.
pub fn cost(level: Level, conv: &Convolution, tile: usize, counts_packing: bool) -> usize {
    let (points, tiles) = ((tile + 2) * (tile + 2), grid(conv, tile).iter().product::<usize>());
    let weights = points * conv.channels * conv.filters;
    let transforms = 4 * tiles * points * (conv.channels + conv.filters) / level.lanes();
    product_cost(level, weights.saturating_mul(tiles), weights, counts_packing) + transforms
}

/// A panel's rows are `[point][channel]`. A spare one spreads the points over the sets of a cache.
pub fn panels(level: Level, conv: &Convolution, side: usize) -> Panels {
    Panels::new(level, 1, conv.filters, side * side * (conv.channels + 1))
}

pub fn pack<A: Arithmetic, const SIDE: usize>(
    level: Level,
    conv: &Convolution,
    filters: Filters,
) -> Scratch
where
    A::Weight: Transform<3, SIDE>,
{
    panels(level, conv, SIDE).pack(|panel, packed| {
        fill::<A, SIDE>(level, 1, conv, filters, (panel, 0..conv.channels), packed)
    })
}

/// Packs some channels of a panel, as if there were no others.
fn fill<A: Arithmetic, const SIDE: usize>(
    level: Level,
    threads: usize,
    conv: &Convolution,
    filters: Filters,
    (panel, channels): (&Panel, Range<usize>),
    packed: &mut [f32],
) where
    A::Weight: Transform<3, SIDE>,
{
    let (width, point_step) = (panel.width, (channels.len() + 1) * panel.width);
    assert!(packed.len() == SIDE * SIDE * point_step && width.is_multiple_of(level.lanes()));
    let taps: [usize; TAPS] = std::array::from_fn(|tap| filters.place(tap, TAPS) * width);
    let (blocks, packed) = (Blocks::of(channels.len(), PACKED_CHANNELS), Shared::new(packed));
    tasks::run(threads, blocks.count(), |task| {
        let (block, mut kernels) = (blocks.get(task), Scratch::new(PACKED_CHANNELS * TAPS * width));
        let given = channels.start + block.start..channels.start + block.end;
        filters.copy_to(level, conv, [&panel.filters, &given], (&mut kernels, width));
        vectorized!(level, s => for (channel, kernel) in block.zip(kernels.chunks_exact(TAPS * width)) {
            for lane in (0..width).step_by(s.lanes()) {
                // SAFETY: the kernel has all taps, the assertion covers the points, and each block
                // of channels is one task.
                unsafe {
                    let to = address(packed.cells()).add(channel * width + lane);
                    map_square::<_, A::Weight, 3, SIDE>(
                        s,
                        #[inline(always)]
                        |y, x| s.read(kernel.as_ptr().add(taps[y * 3 + x] + lane)),
                        #[inline(always)]
                        |y, x, value| value.write(to.add((y * SIDE + x) * point_step)),
                    );
                }
            }
        });
    });
}

pub fn run<const TILE: usize, const SIDE: usize>(
    level: Level,
    threads: usize,
    operands: &Operands,
    out: &mut [f32],
) where
    Input: Transform<SIDE, SIDE>,
    Weight: Transform<3, SIDE>,
    Output: Transform<SIDE, TILE>,
{
    let Operands { conv, data, filters, weights, epilogue } = operands;
    let screen = weights.screen.as_ref().expect("the method needs weights that have been screened");
    let fill = |panel: &Panel, channels, packed: &mut [f32]| {
        fill::<Rounded, SIDE>(level, threads / 2, conv, *filters, (panel, channels), packed)
    };
    let source = weights.source(*filters, &fill);
    let (sink, found) = (&Floats::new(out.as_mut_ptr(), *epilogue), Mutex::default());
    let search = |tiles| {
        for region in regions(conv, TILE, tiles) {
            screen.search(level, Images::data(conv, data), (&region, TILE), &found);
        }
    };
    // SAFETY: the caller has checked the sizes, and the output is borrowed.
    unsafe { multiply::<Rounded, TILE, SIDE>(level, threads, conv, data, source, sink, &search) };

    let outliers = found.into_inner().expect("no search panics with the lock");
    outliers::recompute(level, operands, outliers, |[image, row, column], sums| {
        let pixel = (image * conv.height.output() + row) * conv.width.output() + column;
        vectorized!(level, s => for filter in (0..conv.filters).step_by(s.lanes()) {
            let (at, count) = (pixel * conv.filters + filter, s.lanes().min(conv.filters - filter));
            let place = Place { at, step: 0, filter, count, is_first: true, is_last: true };
            // SAFETY: the pixel is inside the output, and one task stores it.
            unsafe { sink.store(s, [s.load(&sums[filter..])], place) };
        });
        // SAFETY: as above.
        unsafe { sink.finish(pixel..pixel + 1, 0..conv.filters) };
    });
}

/// The outputs of a run of tiles of this `side`, as a few rectangles in one image each.
fn regions(conv: &Convolution, side: usize, mut tiles: Range<usize>) -> impl Iterator<Item = Tile> {
    let grid @ [_, down, across] = grid(conv, side);
    std::iter::from_fn(move || {
        let [image, top, left] = unravel(tiles.clone().next()?, grid);
        let rows = if left == 0 { (tiles.len() / across).clamp(1, down - top) } else { 1 };
        let columns = tiles.len().min(across - left);
        tiles.start += rows * columns;
        Some(Tile {
            images: image..image + 1,
            rows: top * side..conv.height.output().min((top + rows) * side),
            columns: left * side..conv.width.output().min((left + columns) * side),
        })
    })
}

/// Shows `inspect` each run of tiles once, while their pixels are in the cache.
///
/// # Safety
/// As for [`direct::multiply`](super::direct::multiply).
pub unsafe fn multiply<A: Arithmetic, const TILE: usize, const SIDE: usize>(
    level: Level,
    threads: usize,
    conv: &Convolution,
    data: &[f32],
    weights: PanelSource,
    sink: &(impl Sink + Sync),
    inspect: &(dyn Fn(Range<usize>) + Sync),
) where
    A::Input: Transform<SIDE, SIDE>,
    A::Output: Transform<SIDE, TILE>,
{
    let (panels, grid) = (panels(level, conv, SIDE), grid(conv, TILE));
    assert!(is_possible(conv));
    let tiles: usize = grid.iter().product();
    let is_deferred = matches!(weights, PanelSource::Deferred(..));
    let mut count = if is_deferred { 1 } else { tiles.div_ceil(BAND_TILES) };
    let is_light = tiles >= threads * LEAST_BAND_TILES && panels.len() <= CACHED_WEIGHTS;
    if count >= threads || is_light && !is_deferred {
        count = count.next_multiple_of(threads);
    }
    let unit = if count > 8 * threads && tiles / count >= 8 * TILE_ROWS { TILE_ROWS } else { 1 };
    let bands = Blocks::about(tiles, count, unit);
    // Two threads with one band each transform its inputs, which is faster than passing them on. More
    // work as a team, which shares each step.
    let team = threads.div_ceil(bands.count());
    let strips = Blocks::about(panels.count(), if team == 2 { 2 } else { 1 }, 1);
    let team = team / strips.count();

    tasks::run(threads, bands.count() * strips.count(), |task| {
        let [band, strip] = unravel(task, [bands.count(), strips.count()]);
        let (band, strip) = (bands.get(band), strips.get(strip));
        let mut inputs =
            TransformedTiles::<TILE, SIDE>::new(level, grid, band.clone(), conv.channels);
        inputs.read_all::<A::Input>(team, Images::data(conv, data), &|tiles| {
            if strip.start == 0 {
                inspect(tiles)
            }
        });
        let each = if team > 1 { (2 * team).div_ceil(strip.len()) } else { 1 };
        tasks::run(team, strip.len(), |index| {
            let panel = panels.get(strip.start + index);
            let mut sums = Sums::new(&inputs, panel.filters.clone());
            match weights {
                PanelSource::Packed(all) => {
                    sums.add::<A>(each, 0..conv.channels, &all[panel.place])
                }
                PanelSource::Deferred(fill, _) => {
                    let most = if each > 1 { conv.channels } else { CACHED_CHANNELS };
                    for channels in Blocks::of(conv.channels, most).iter() {
                        let mut packed =
                            Scratch::new(SIDE * SIDE * (channels.len() + 1) * panel.width);
                        fill(&panel, channels.clone(), &mut packed);
                        sums.add::<A>(each, channels, &packed);
                    }
                }
            }
            // SAFETY: these filters of this band belong to this task alone.
            unsafe { sums.store::<A>(each, conv, sink) };
        });
        let filters = panels.filters(strip);
        for rows in regions(conv, TILE, band).flat_map(|region| region.runs(conv.output_size())) {
            // SAFETY: as above.
            unsafe { sink.finish(rows, filters.clone()) };
        }
    });
}
