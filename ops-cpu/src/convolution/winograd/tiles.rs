//! Tiles of images at the points of Winograd's method, and the way there and back.

use std::marker::PhantomData;
use std::ops::Range;

use remx_sdk::simd::{Level, Simd, Vector, vectorized};

use super::transforms::{Transform, map_square};
use super::{Arithmetic, Images, grid};
use crate::convolution::Convolution;
use crate::convolution::patch::Patch;
use crate::convolution::product::{Place, Product, Sink};
use crate::matrix::Prefetch;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::{LINE, Scratch, spread};
use crate::tasks::{Blocks, unravel};

/// A patch, the images that it is in, and some of their channels.
pub type Source<'a> = (&'a Patch, &'a [f32], Range<usize>);

/// Some `tiles` of a grid, as `[point][tile][channel]`.
pub struct TransformedTiles<const TILE: usize, const SIDE: usize> {
    level: Level,
    grid: [usize; 3],
    tiles: Range<usize>,
    pub(super) values: Scratch,
    pub(super) point_step: usize,
    pub(super) tile_step: usize,
}

impl<const TILE: usize, const SIDE: usize> TransformedTiles<TILE, SIDE> {
    pub(super) fn new(
        level: Level,
        grid: [usize; 3],
        tiles: Range<usize>,
        channels: usize,
    ) -> Self {
        let tile_step =
            if channels > 4 * LINE { spread(channels) } else { channels.next_multiple_of(LINE) };
        let point_step = spread(tiles.len() * tile_step);
        Self {
            level,
            grid,
            tiles,
            values: Scratch::new(SIDE * SIDE * point_step),
            point_step,
            tile_step,
        }
    }

    pub fn of_all(level: Level, conv: &Convolution, channels: usize) -> Self {
        Self::new(level, grid(conv, TILE), 0..grid(conv, TILE).iter().product(), channels)
    }

    pub fn len(&self) -> usize {
        self.tiles.len()
    }

    /// Transforms a square of `FROM` pixels a side at each tile, into the channels from `first` on.
    pub(super) fn read<T: Transform<FROM, SIDE>, const FROM: usize>(
        &mut self,
        images: Images,
        first: usize,
        upcoming: &Prefetch,
    ) {
        let Self { level, grid, point_step, tile_step, .. } = *self;
        let data = images.values;
        let (channels, width) = (images.channels, images.channels.next_multiple_of(level.lanes()));
        assert!(first + width <= tile_step);
        // A pixel's last vector may reach into the next, so those at the end are read from a copy.
        let end = data.len().saturating_sub(if width > channels { width } else { 0 });
        let mut tail = Scratch::new(2 * width);
        tail.fill(0.0);
        tail[..data.len() - end].copy_from_slice(&data[end..]);
        vectorized!(level, s => for (index, tile) in self.tiles.clone().enumerate() {
            let [image, top, left] = unravel(tile, grid);
            let start = |y: usize, x: usize| images.start(image, top * TILE + y, left * TILE + x);
            let mut pixels = [[tail[width..].as_ptr(); FROM]; FROM];
            let inside = start(0, 0).filter(|_| start(FROM - 1, FROM - 1).is_some_and(|last| last < end));
            for (y, pixels) in pixels.iter_mut().enumerate() {
                if let Some(corner) = inside {
                    let row = data.as_ptr().wrapping_add(corner + y * images.size[1] * channels);
                    *pixels = std::array::from_fn(#[inline(always)] |x| row.wrapping_add(x * channels));
                    continue;
                }
                for (x, pixel) in pixels.iter_mut().enumerate() {
                    if let Some(at) = start(y, x) {
                        *pixel = if at < end { &data[at..] } else { &tail[at - end..] }.as_ptr();
                    }
                }
            }
            upcoming.advance();
            for lane in (0..width).step_by(s.lanes()) {
                let to = self.values[index * tile_step + first + lane..].as_mut_ptr();
                // SAFETY: `width` values are readable at each pixel, and each point has room for them.
                unsafe {
                    map_square::<_, T, FROM, SIDE>(
                        s,
                        #[inline(always)]
                        |y, x| s.read(pixels[y][x].add(lane)),
                        #[inline(always)]
                        |y, x, value| value.write(to.add((y * SIDE + x) * point_step)),
                    );
                }
            }
        });
    }

    /// Transforms a patch, one strip of channels at a time. `inspect` is shown which of the source's
    /// channels a strip has, its pixels, and the distance between those, which is whole vectors.
    pub fn read_patch<T: Transform<FROM, SIDE>, const FROM: usize>(
        &mut self,
        (patch, images, channels): Source,
        mut inspect: impl FnMut(Range<usize>, &[f32], usize),
    ) {
        let strips = Blocks::of(channels.len(), self.level.panel_width());
        let in_all = |strip: Range<usize>| channels.start + strip.start..channels.start + strip.end;
        for (index, strip) in strips.iter().enumerate() {
            let step = strip.len().next_multiple_of(self.level.lanes());
            let values = &patch.read(images, in_all(strip.clone()), step);
            let next = in_all(strips.get(index + 1));
            let next = patch.prefetch(images.as_ptr(), next, self.len() * TILE_ROWS);
            let pixels = Images { values, channels: step, size: patch.size, pad: [0; 2] };
            self.read::<T, FROM>(pixels, strip.start, &next);
            inspect(strip, values, step);
        }
    }

    /// Multiplies by the panel of some filters, and stores the tiles of `conv`'s output.
    ///
    /// # Safety
    /// Those results must be the caller's to write, and all channels must have been read.
    pub unsafe fn multiply<A: Arithmetic>(
        &self,
        conv: &Convolution,
        packed: &[f32],
        filters: Range<usize>,
        sink: &impl Sink,
        prefetch: Option<&Prefetch>,
    ) where
        A::Output: Transform<SIDE, TILE>,
    {
        let (level, width) = (self.level, filters.len().next_multiple_of(self.level.lanes()));
        let sum_step = spread(self.len() * width);
        assert!(
            conv.channels <= self.tile_step
                && packed.len() == SIDE * SIDE * (conv.channels + 1) * width
        );
        let mut sums = Scratch::new(SIDE * SIDE * sum_step);
        let rows: Vec<_> =
            (0..self.len()).map(|i| self.values[i * self.tile_step..].as_ptr()).collect();
        for (point, panel) in packed.chunks((conv.channels + 1) * width).enumerate() {
            let product = Product {
                runs: &rows,
                runs_per_row: 1,
                zeros: std::ptr::null(),
                offsets: None,
                part: point * self.point_step..point * self.point_step + conv.channels,
                panel: &panel[..conv.channels * width],
                upcoming: None,
                prefetch,
                filters: 0..width,
                first: point * sum_step,
                out_step: width,
                sink: &Points::<A>(sums.as_mut_ptr(), PhantomData),
            };
            // SAFETY: both buffers have a row for each point and tile.
            unsafe { product.run(level) };
        }
        let (from, places) = ((&sums[..], sum_step), [self.tiles.clone(), filters]);
        // SAFETY: the caller's promise.
        vectorized!(level, s => unsafe { write::<_, A, TILE, SIDE>(s, conv, from, places, sink) });
    }
}

/// Takes the sums at the points as they are.
struct Points<A>(*mut f32, PhantomData<A>);

impl<A: Arithmetic> Sink for Points<A> {
    const OF_INTEGERS: bool = A::OF_INTEGERS;
    const BLOCK_DEPTH: usize = usize::MAX;
    const TAKES_OFFSETS: bool = false;

    #[inline(always)]
    fn expect(&self, _: usize) {}

    #[inline(always)]
    unsafe fn store<S: Simd, const ROWS: usize>(&self, _: S, sums: [S::Vector; ROWS], to: Place) {
        for (row, sum) in sums.into_iter().enumerate() {
            // SAFETY: the caller's promise, and each row has room for whole vectors.
            unsafe { sum.write(self.0.add(to.at + row * to.step)) }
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
    assert!(tiles.len() * width <= point_step && SIDE * SIDE * point_step <= from.len());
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
