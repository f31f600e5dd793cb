//! 3x3 convolutions by Winograd's method, for tiles of `TILE` outputs from `SIDE` inputs a side.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Mutex;

use super::Layer;
use super::direct::product_cost;
use super::finish::Floats;
use super::panels::{Panel, Panels};
use super::tile::{Place, Product, Sink};
use crate::conv::transforms::{Input, Output, Transform, Weight, map_square};
use crate::conv::winograd::{Region, Source, recompute, shapes};
use crate::conv::{Axis, Convolution};
use crate::matrix::Matrix;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::{Scratch, spread};
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::{self, Blocks, unravel};

const TAPS: usize = 9;
/// The tiles that are multiplied together: enough to pay for streaming the weights past them.
const BAND_TILES: usize = 54;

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

/// Takes the sums at the points as they are.
struct Points<A>(*mut f32, PhantomData<A>);

impl<A: Arithmetic> Sink for Points<A> {
    const OF_INTEGERS: bool = A::OF_INTEGERS;
    const BLOCK_DEPTH: usize = usize::MAX;

    #[inline(always)]
    fn expect(&self, _: usize) {}

    #[inline(always)]
    unsafe fn store<S: Simd, const ROWS: usize>(&self, _: S, sums: [S::Vector; ROWS], to: Place) {
        for (row, sum) in sums.into_iter().enumerate() {
            // SAFETY: the caller's promise, and the filters fill whole vectors.
            unsafe { sum.write(self.0.add(to.at + row * to.step)) }
        }
    }
}

pub fn is_possible(level: Level, conv: &Convolution) -> bool {
    let plain = |axis: &Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
    let fills = |count: usize| count >= 16 && count.is_multiple_of(level.lanes());
    let is_dense = conv.groups == 1 && plain(&conv.height) && plain(&conv.width);
    is_dense && fills(conv.channels) && fills(conv.filters)
}

/// The images, rows and columns of tiles.
fn grid(conv: &Convolution, tile: usize) -> [usize; 3] {
    [conv.batch, conv.height.output().div_ceil(tile), conv.width.output().div_ceil(tile)]
}

/// Roughly, in cycles.
pub fn cost(level: Level, conv: &Convolution, tile: usize) -> usize {
    let (points, tiles) = ((tile + 2) * (tile + 2), grid(conv, tile).iter().product::<usize>());
    let weights = points * conv.channels * conv.filters;
    let transforms = 4 * tiles * points * (conv.channels + conv.filters) / level.lanes();
    product_cost(level, weights.saturating_mul(tiles), weights) + transforms
}

fn panels(level: Level, conv: &Convolution, side: usize) -> Panels {
    Panels::new(level, 1, conv.filters, side * side * conv.channels)
}

/// A panel's rows are `[point][channel]`.
pub fn pack<A: Arithmetic, const SIDE: usize>(
    level: Level,
    conv: &Convolution,
    weight: &[f32],
) -> Scratch
where
    A::Weight: Transform<3, SIDE>,
{
    let window = conv.channels * TAPS;
    panels(level, conv, SIDE).pack(|Panel { filters, width, .. }, packed| {
        let mut kernels = Scratch::new(window * width);
        let from = &weight[filters.start * window..];
        Matrix::new(from, [window, filters.len()], [1, window]).pack(level, &mut kernels, *width);
        vectorized!(level, s => for channel in 0..conv.channels {
            for lane in (0..*width).step_by(s.lanes()) {
                map_square::<_, A::Weight, 3, SIDE>(
                    s,
                    #[inline(always)]
                    |y, x| s.load(&kernels[(channel * TAPS + y * 3 + x) * width + lane..]),
                    #[inline(always)]
                    |y, x, value| {
                        let row = (y * SIDE + x) * conv.channels + channel;
                        s.store(value, &mut packed[row * width + lane..]);
                    },
                );
            }
        });
    })
}

pub fn run<const TILE: usize, const SIDE: usize>(level: Level, layer: &Layer, out: &mut [f32])
where
    Input: Transform<SIDE, SIDE>,
    Output: Transform<SIDE, TILE>,
{
    let Layer { conv, data, weights, .. } = layer;
    let (screen, plain) = layer.screened.expect("the method needs weights that have been screened");
    let source = Source { values: data, shape: shapes(conv).0, has_channels_last: true };
    let (sink, found) =
        (&Floats { out: out.as_mut_ptr(), finish: &layer.finish }, Mutex::default());
    let search = |tiles| {
        for region in regions(conv, TILE, tiles) {
            screen.search(level, source, (&region, TILE), &found);
        }
    };
    // SAFETY: the caller has checked the sizes, and the output is borrowed.
    unsafe { multiply::<Rounded, TILE, SIDE>(level, conv, data, weights, sink, &search) };

    let outliers = found.into_inner().expect("no search panics with the lock");
    recompute(level, source, plain, outliers, |[image, row, column], sums| {
        let pixel = (image * conv.height.output() + row) * conv.width.output() + column;
        vectorized!(level, s => for filter in (0..conv.filters).step_by(s.lanes()) {
            let (at, count) = (pixel * conv.filters + filter, s.lanes());
            let place = Place { at, step: 0, filter, count, is_first: true, is_last: true };
            // SAFETY: the pixel is inside the output, and one task stores it.
            unsafe { sink.store(s, [s.load(&sums[filter..])], place) };
        });
    });
}

/// The outputs of a run of tiles of this `side`, as a few rectangles.
fn regions(
    conv: &Convolution,
    side: usize,
    mut tiles: Range<usize>,
) -> impl Iterator<Item = Region> {
    let grid @ [_, down, across] = grid(conv, side);
    std::iter::from_fn(move || {
        let [image, top, left] = unravel(tiles.clone().next()?, grid);
        let rows = if left == 0 { (tiles.len() / across).clamp(1, down - top) } else { 1 };
        let columns = tiles.len().min(across - left);
        tiles.start += rows * columns;
        Some(Region {
            image,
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
    conv: &Convolution,
    data: &[f32],
    weights: &[f32],
    sink: &(impl Sink + Sync),
    inspect: &(dyn Fn(Range<usize>) + Sync),
) where
    A::Input: Transform<SIDE, SIDE>,
    A::Output: Transform<SIDE, TILE>,
{
    let (panels, threads, points) = (panels(level, conv, SIDE), conv.threads(), SIDE * SIDE);
    assert!(is_possible(level, conv) && weights.len() == panels.len());
    let tiles: usize = grid(conv, TILE).iter().product();
    let mut count = tiles.div_ceil(BAND_TILES);
    // Tasks with different filters of one band each transform its inputs.
    let divides_filters = count < threads && panels.count() >= threads.div_ceil(count);
    if !divides_filters {
        count = count.next_multiple_of(threads);
    }
    let bands = Blocks::about(tiles, count, if count > 8 * threads { TILE_ROWS } else { 1 });
    let strips = Blocks::about(panels.count(), threads.div_ceil(bands.count()), 1);

    tasks::run(threads, bands.count() * strips.count(), |task| {
        let [band, strip] = unravel(task, [bands.count(), strips.count()]);
        let band = bands.get(band);
        // Both are `[point][tile][channel]`.
        let row_step = spread(conv.channels);
        let steps = [row_step, level.panel_width()].map(|row| spread(band.len() * row));
        let [mut inputs, mut sums] = steps.map(|step| Scratch::new(points * step));
        let to = (&mut inputs[..], [steps[0], row_step]);
        vectorized!(level, s => read::<_, A::Input, TILE, SIDE>(s, conv, data, band.clone(), to));
        if strip == 0 {
            inspect(band.clone());
        }
        let rows: Vec<_> =
            (0..band.len()).map(|i| inputs.as_ptr().wrapping_add(i * row_step)).collect();
        for Panel { filters, width, place, .. } in strips.get(strip).map(|index| panels.get(index))
        {
            for (point, panel) in weights[place].chunks(conv.channels * width).enumerate() {
                let product = Product {
                    runs: &rows,
                    runs_per_row: 1,
                    part: point * steps[0]..point * steps[0] + conv.channels,
                    panel,
                    filters: filters.clone(),
                    zeros: std::ptr::null(),
                    first: point * steps[1],
                    out_step: width,
                    sink: &Points::<A>(sums.as_mut_ptr(), PhantomData),
                };
                // SAFETY: both buffers have a row for each point and tile.
                unsafe { product.run(level) };
            }
            let (from, places) = ((&sums[..], steps[1]), [band.clone(), filters]);
            // SAFETY: these filters of this band belong to this task alone.
            vectorized!(level, s => unsafe { write::<_, A, TILE, SIDE>(s, conv, from, places, sink) });
        }
    });
}

/// Transforms the windows of some tiles.
#[inline(always)]
fn read<S: Simd, T: Transform<SIDE, SIDE>, const TILE: usize, const SIDE: usize>(
    s: S,
    conv: &Convolution,
    data: &[f32],
    tiles: Range<usize>,
    (to, [point_step, row_step]): (&mut [f32], [usize; 2]),
) {
    let Convolution { channels, height, width, .. } = *conv;
    assert!(channels <= row_step && tiles.len() * row_step <= point_step);
    assert!(SIDE * SIDE * point_step <= to.len() && channels.is_multiple_of(S::LANES));
    let (zeros, grid) = (vec![0.0; channels], grid(conv, TILE));
    for (index, tile) in tiles.enumerate() {
        let [image, top, left] = unravel(tile, grid);
        let mut pixels = [[zeros.as_ptr(); SIDE]; SIDE];
        for (y, pixels) in (top * TILE..).zip(&mut pixels) {
            for (x, pixel) in (left * TILE..).zip(pixels) {
                let (y, x) = (y.wrapping_sub(height.pad), x.wrapping_sub(width.pad));
                if y < height.input && x < width.input {
                    let start = ((image * height.input + y) * width.input + x) * channels;
                    *pixel = data[start..start + channels].as_ptr();
                }
            }
        }
        for lane in (0..channels).step_by(S::LANES) {
            let to = to[index * row_step + lane..].as_mut_ptr();
            // SAFETY: each pixel has all channels, and the assertions cover the points.
            unsafe {
                map_square::<_, T, SIDE, SIDE>(
                    s,
                    #[inline(always)]
                    |y, x| s.read(pixels[y][x].add(lane)),
                    #[inline(always)]
                    |y, x, value| value.write(to.add((y * SIDE + x) * point_step)),
                );
            }
        }
    }
}

/// Transforms the sums of some tiles and filters back, and stores them.
///
/// # Safety
/// Those results must be the caller's to write.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn write<S: Simd, A: Arithmetic, const TILE: usize, const SIDE: usize>(
    s: S,
    conv: &Convolution,
    (from, point_step): (&[f32], usize),
    [tiles, filters]: [Range<usize>; 2],
    sink: &impl Sink,
) where
    A::Output: Transform<SIDE, TILE>,
{
    assert!(tiles.len() * filters.len() <= point_step && SIDE * SIDE * point_step <= from.len());
    let (rows, columns, grid) = (conv.height.output(), conv.width.output(), grid(conv, TILE));
    for (index, tile) in tiles.enumerate() {
        let [image, top, left] = unravel(tile, grid);
        let (top, left) = (top * TILE, left * TILE);
        let corner = ((image * rows + top) * columns + left) * conv.filters;
        for filter in filters.clone().step_by(S::LANES) {
            let from = from[index * filters.len() + filter - filters.start..].as_ptr();
            let mut sums = [[s.splat(0.0); TILE]; TILE];
            // SAFETY: the assertion covers the points, and only pixels of the image are written.
            unsafe {
                map_square::<_, A::Output, SIDE, TILE>(
                    s,
                    #[inline(always)]
                    |y, x| s.read(from.add((y * SIDE + x) * point_step)),
                    #[inline(always)]
                    |y, x, sum| sums[y][x] = A::result::<_, TILE>(s, sum),
                );
                for y in 0..TILE.min(rows - top) {
                    let (at, step) = (corner + y * columns * conv.filters + filter, conv.filters);
                    let place =
                        Place { at, step, filter, count: S::LANES, is_first: true, is_last: true };
                    if left + TILE <= columns {
                        sink.store(s, sums[y], place);
                    } else {
                        for x in 0..columns - left {
                            sink.store(s, [sums[y][x]], Place { at: at + x * step, ..place });
                        }
                    }
                }
            }
        }
    }
}
