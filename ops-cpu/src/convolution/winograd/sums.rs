//! The products at the points of Winograd's method, and their way back to tiles of the output.

use std::marker::PhantomData;
use std::ops::Range;

use remx_sdk::simd::{Simd, Vector, vectorized};

use super::transforms::{Transform, map_square};
use super::{Arithmetic, TransformedTiles, grid};
use crate::convolution::Convolution;
use crate::convolution::product::{Place, Product, Sink};
use crate::matrix::Prefetch;
use crate::scratch::{Scratch, spread};
use crate::tasks::{self, Blocks, Shared, address, unravel};

/// Those of some tiles and the filters of a panel, as `[point][tile][filter]`.
pub struct Sums<'a, const TILE: usize, const SIDE: usize> {
    inputs: &'a TransformedTiles<TILE, SIDE>,
    filters: Range<usize>,
    /// The distances between tiles and between points.
    width: usize,
    point_step: usize,
    values: Scratch,
}

impl<'a, const TILE: usize, const SIDE: usize> Sums<'a, TILE, SIDE> {
    /// All channels of the `inputs` must have been read.
    pub fn new(inputs: &'a TransformedTiles<TILE, SIDE>, filters: Range<usize>) -> Self {
        let width = filters.len().next_multiple_of(inputs.level.lanes());
        let point_step = spread(inputs.len() * width);
        Self { inputs, filters, width, point_step, values: Scratch::new(SIDE * SIDE * point_step) }
    }

    /// Adds the terms of the next `channels`, whose weights are `packed`. How the channels are cut
    /// does not change the rounding.
    pub fn add<A: Arithmetic>(&mut self, threads: usize, channels: Range<usize>, packed: &[f32]) {
        // SAFETY: the values outlive the loop.
        let values = unsafe { Shared::from_raw(self.values.as_mut_ptr(), self.values.len()) };
        let points = Blocks::about(SIDE * SIDE, threads, 1);
        tasks::run(threads, points.count(), |task| {
            // SAFETY: each point belongs to one task.
            unsafe {
                self.multiply::<A>(
                    address(values.cells()),
                    [points.get(task), channels.clone()],
                    packed,
                    None,
                )
            }
        });
    }

    /// As [`Sums::add`] on this thread, which fetches other memory meanwhile.
    pub fn add_fetching<A: Arithmetic>(
        &mut self,
        channels: Range<usize>,
        packed: &[f32],
        prefetch: &Prefetch,
    ) {
        let values = self.values.as_mut_ptr();
        // SAFETY: the values are borrowed.
        unsafe { self.multiply::<A>(values, [0..SIDE * SIDE, channels], packed, Some(prefetch)) }
    }

    /// # Safety
    /// `values` must be its own, and these points of them the caller's to write.
    unsafe fn multiply<A: Arithmetic>(
        &self,
        values: *mut f32,
        [points, channels]: [Range<usize>; 2],
        packed: &[f32],
        prefetch: Option<&Prefetch>,
    ) {
        let (inputs, width, panel_len) =
            (self.inputs, self.width, (channels.len() + 1) * self.width);
        assert!(channels.end <= inputs.tile_step && packed.len() == SIDE * SIDE * panel_len);
        let rows: Vec<_> =
            (0..inputs.len()).map(|i| inputs.values[i * inputs.tile_step..].as_ptr()).collect();
        let sink = &Points::<A> { values, resumes: channels.start > 0, arithmetic: PhantomData };
        for point in points {
            let first = point * inputs.point_step;
            let product = Product {
                runs: &rows,
                runs_per_row: 1,
                zeros: std::ptr::null(),
                offsets: None,
                part: first + channels.start..first + channels.end,
                panel: &packed[point * panel_len..][..channels.len() * width],
                upcoming: None,
                prefetch,
                filters: 0..width,
                first: point * self.point_step,
                out_step: width,
                sink,
            };
            // SAFETY: both buffers have a row for each point and tile.
            unsafe { product.run(inputs.level) };
        }
    }

    /// Stores the tiles of `conv`'s output.
    ///
    /// # Safety
    /// Those results must be the caller's to write, and all channels must have been added.
    pub unsafe fn store<A: Arithmetic>(
        &self,
        threads: usize,
        conv: &Convolution,
        sink: &(impl Sink + Sync),
    ) where
        A::Output: Transform<SIDE, TILE>,
    {
        let (first, blocks) =
            (self.inputs.tiles.start, Blocks::about(self.inputs.len(), threads, 1));
        tasks::run(threads, blocks.count(), |task| {
            let own = blocks.get(task);
            let from = (&self.values[own.start * self.width..], self.point_step);
            let places = [first + own.start..first + own.end, self.filters.clone()];
            // SAFETY: the caller's promise, and each tile belongs to one task.
            vectorized!(self.inputs.level, s => unsafe { write::<_, A, TILE, SIDE>(s, conv, from, places, sink) });
        });
    }
}

/// Takes the sums at the points as they are.
struct Points<A> {
    values: *mut f32,
    /// Whether they go on from those that are there.
    resumes: bool,
    arithmetic: PhantomData<A>,
}

impl<A: Arithmetic> Sink for Points<A> {
    const OF_INTEGERS: bool = A::OF_INTEGERS;
    const BLOCK_DEPTH: usize = usize::MAX;
    const TAKES_OFFSETS: bool = false;

    #[inline(always)]
    fn expect(&self, _: usize) {}

    #[inline(always)]
    unsafe fn initial<S: Simd>(&self, s: S, at: usize) -> S::Vector {
        // SAFETY: the caller's promise, and each row has room for whole vectors.
        if self.resumes { unsafe { s.read(self.values.add(at)) } } else { s.splat(0.0) }
    }

    #[inline(always)]
    unsafe fn store<S: Simd, const ROWS: usize>(&self, _: S, sums: [S::Vector; ROWS], to: Place) {
        for (row, sum) in sums.into_iter().enumerate() {
            // SAFETY: as above.
            unsafe { sum.write(self.values.add(to.at + row * to.step)) }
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
    let width = filters.len().next_multiple_of(S::LANES);
    assert!((SIDE * SIDE - 1) * point_step + tiles.len() * width <= from.len());
    let (rows, columns, grid) = (conv.height.output(), conv.width.output(), grid(conv, TILE));
    for (index, tile) in tiles.enumerate() {
        let [image, top, left] = unravel(tile, grid);
        let (top, left) = (top * TILE, left * TILE);
        let corner = ((image * rows + top) * columns + left) * conv.filters;
        for filter in filters.clone().step_by(S::LANES) {
            let from = from[index * width + filter - filters.start..].as_ptr();
            let (mut sums, count) =
                ([[s.splat(0.0); TILE]; TILE], S::LANES.min(filters.end - filter));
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
                    let place = Place { at, step, filter, count, is_first: true, is_last: true };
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
