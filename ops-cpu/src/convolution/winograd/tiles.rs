//! Tiles of images at the points of Winograd's method.

use std::ops::Range;

use remx_sdk::simd::{Level, Vector, vectorized};

use super::transforms::{Transform, map_square};
use super::{Images, grid};
use crate::convolution::Convolution;
use crate::convolution::patch::Patch;
use crate::matrix::Prefetch;
use crate::matrix::microkernel::TILE_ROWS;
use crate::scratch::{LINE, Scratch, spread};
use crate::tasks::{self, Blocks, Shared, address, unravel};

/// A patch, the images that it is in, and some of their channels.
pub type Source<'a> = (&'a Patch, &'a [f32], Range<usize>);

/// Some `tiles` of a grid, as `[point][tile][channel]`.
pub struct TransformedTiles<const TILE: usize, const SIDE: usize> {
    pub(super) level: Level,
    grid: [usize; 3],
    pub(super) tiles: Range<usize>,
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

    /// Transforms all channels. `inspect` is shown each run of tiles after that.
    pub(super) fn read_all<T: Transform<SIDE, SIDE>>(
        &mut self,
        threads: usize,
        images: Images,
        inspect: &(dyn Fn(Range<usize>) + Sync),
    ) {
        // SAFETY: the values outlive the loop.
        let values = unsafe { Shared::from_raw(self.values.as_mut_ptr(), self.values.len()) };
        let blocks = Blocks::about(self.len(), threads, 1);
        tasks::run(threads, blocks.count(), |task| {
            let own = blocks.get(task);
            // SAFETY: each tile belongs to one task.
            unsafe {
                self.read::<T, SIDE>(
                    (address(values.cells()), own.clone()),
                    images,
                    0,
                    &Prefetch::nothing(),
                )
            };
            inspect(self.tiles.start + own.start..self.tiles.start + own.end);
        });
    }

    /// Transforms a square of `FROM` pixels a side at some of its tiles, into the channels from `first` on.
    ///
    /// # Safety
    /// `values` must be its own, and these tiles of them the caller's to write.
    unsafe fn read<T: Transform<FROM, SIDE>, const FROM: usize>(
        &self,
        (values, own): (*mut f32, Range<usize>),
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
        vectorized!(level, s => for index in own {
            let [image, top, left] = unravel(self.tiles.start + index, grid);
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
                let to = values.wrapping_add(index * tile_step + first + lane);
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
            let all = (self.values.as_mut_ptr(), 0..self.len());
            // SAFETY: the values are borrowed.
            unsafe { self.read::<T, FROM>(all, pixels, strip.start, &next) };
            inspect(strip, values, step);
        }
    }
}
