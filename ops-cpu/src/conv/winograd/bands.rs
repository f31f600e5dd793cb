//! Bands of 4x4 tiles, and moving them between NCHW images and the 36 interpolation points.

use std::ops::Range;

use super::magnitudes::Region;
use super::transforms::{self, Clipped, Spaced, Transform, apply};
use crate::matrix::{Matrix, Prefetch};
use crate::scratch::Scratch;
use crate::simd::{Level, vectorized};
use crate::tasks::{Blocks, Cells, address, unravel};

/// The side of a tile of output.
pub const TILE: usize = 4;
pub const POINTS: usize = 36;
/// The offset of a row or column that is not in the image: beyond any buffer, even when doubled.
const OUTSIDE: usize = usize::MAX / 4;

/// The shape of a batch of images, and how far before its corner the first tile starts.
#[derive(Clone, Copy)]
pub struct Images {
    pub batch: usize,
    pub channels: usize,
    pub size: [usize; 2],
    pub pad: [usize; 2],
}

impl Images {
    /// How many tiles there are down and across.
    pub fn tiles(&self) -> [usize; 2] {
        self.size.map(|size| size.div_ceil(TILE))
    }

    fn plane(&self) -> usize {
        self.size[0] * self.size[1]
    }
}

/// The output of a convolution, cut into bands of about the same number of tiles.
pub struct Bands {
    images: Blocks,
    rows: Blocks,
    across: usize,
}

/// The same full rows of tiles in some images.
pub struct Band {
    images: Range<usize>,
    rows: Range<usize>,
    across: usize,
}

impl Bands {
    pub fn new(output: &Images, most_tiles: usize) -> Self {
        let [down, across] = output.tiles();
        let images = Blocks::up_to(output.batch, most_tiles / (down * across));
        Self { images, rows: Blocks::up_to(down, most_tiles / across), across }
    }

    pub fn count(&self) -> usize {
        self.images.count() * self.rows.count()
    }

    /// The tiles of the largest band.
    pub fn tiles(&self) -> usize {
        self.images.size * self.rows.size * self.across
    }

    pub fn get(&self, index: usize) -> Band {
        let [images, rows] = unravel(index, [self.images.count(), self.rows.count()]);
        Band { images: self.images.get(images), rows: self.rows.get(rows), across: self.across }
    }
}

/// The distances in a buffer of transformed tiles, which is `[point][tile][channel]`.
#[derive(Clone, Copy)]
pub struct Steps {
    pub point: usize,
    pub tile: usize,
}

/// The pixels under a band in one image, for one strip of channels, as `[pixel][channel]`.
/// One more pixel at the end stands for everything outside the image.
pub struct Staging<const N: usize> {
    level: Level,
    shape: Images,
    images: Range<usize>,
    /// Positions in a plane.
    pixels: Range<usize>,
    rows: Vec<[usize; N]>,
    columns: Vec<[usize; N]>,
    buffer: Scratch,
}

impl Band {
    pub fn tiles(&self) -> usize {
        self.images.len() * self.rows.len() * self.across
    }

    /// Its outputs in each image.
    pub fn regions(&self, output: &Images) -> impl Iterator<Item = Region> {
        let [height, width] = output.size;
        let rows = self.rows.start * TILE..height.min(self.rows.end * TILE);
        self.images.clone().map(move |image| Region {
            image,
            rows: rows.clone(),
            columns: 0..width,
        })
    }

    /// Prepares to move squares of side `N`, one per tile, from or to images of this shape.
    pub fn staging<const N: usize>(&self, level: Level, shape: &Images) -> Staging<N> {
        let ([height, width], step) = (shape.size, level.panel_width());
        let top = (self.rows.start * TILE).saturating_sub(shape.pad[0]).min(height);
        let bottom = ((self.rows.end - 1) * TILE + N).saturating_sub(shape.pad[0]).min(height);
        let offsets = |axis: usize, tile: usize, first: usize, step: usize| {
            std::array::from_fn(|i| {
                let place = (tile * TILE + i).checked_sub(shape.pad[axis]);
                place
                    .filter(|&place| place < shape.size[axis])
                    .map_or(OUTSIDE, |place| (place - first) * step)
            })
        };
        let pixels = top * width..bottom * width;
        let mut buffer = Scratch::new((pixels.len() + 1) * step);
        buffer[pixels.len() * step..].fill(0.0);
        Staging {
            level,
            shape: *shape,
            images: self.images.clone(),
            pixels,
            rows: self.rows.clone().map(|tile| offsets(0, tile, top, width * step)).collect(),
            columns: (0..self.across).map(|tile| offsets(1, tile, 0, step)).collect(),
            buffer,
        }
    }
}

impl<const N: usize> Staging<N> {
    fn start(&self, image: usize, channel: usize) -> usize {
        (image * self.shape.channels + channel) * self.shape.plane() + self.pixels.start
    }

    /// Fetches one image's `channels` in `values` while the tiles of one image are transformed.
    fn prefetch(&self, values: *const f32, image: usize, channels: Range<usize>) -> Prefetch {
        let (start, tiles) = (
            values.wrapping_add(self.start(image, channels.start)),
            self.rows.len() * self.columns.len(),
        );
        Prefetch::in_parts(
            start,
            [channels.len(), self.pixels.len()],
            [self.shape.plane(), 1],
            tiles,
        )
    }

    /// Transforms one strip of `channels`, and shows `inspect` the staged pixels of each image.
    pub fn read<T: Transform<N, 6>>(
        &mut self,
        values: &[f32],
        channels: Range<usize>,
        (points, steps): (&mut [f32], Steps),
        mut inspect: impl FnMut(&[f32]),
    ) {
        let (level, step) = (self.level, self.level.panel_width());
        let outside = self.pixels.len() * step;
        let mut tile = 0;
        for image in self.images.clone() {
            let shape = [channels.len(), self.pixels.len()];
            let planes = Matrix::row_major(
                &values[self.start(image, channels.start)..],
                shape,
                self.shape.plane(),
            );
            planes.transposed().pack(level, &mut self.buffer, step);
            let staged = &self.buffer[..];
            inspect(&staged[..outside]);
            let upcoming = if image + 1 < self.images.end {
                self.prefetch(values.as_ptr(), image + 1, channels.clone())
            } else {
                let next = channels.end..self.shape.channels.min(channels.end + step);
                self.prefetch(values.as_ptr(), self.images.start, next)
            };
            vectorized!(level, s => for rows in &self.rows {
                for columns in &self.columns {
                    for lane in (0..channels.len()).step_by(s.lanes()) {
                        let from = (&staged[lane..], Clipped { rows, columns, outside });
                        let to = (&mut points[tile * steps.tile + lane..], Spaced(steps.point));
                        apply::<_, T, N, 6>(s, from, to, None);
                    }
                    upcoming.advance();
                    tile += 1;
                }
            });
        }
    }
}

impl Staging<TILE> {
    /// Transforms one strip of `channels` back, adds their `bias`, and writes them to the images.
    pub fn write(
        &mut self,
        (points, steps): (&[f32], Steps),
        bias: &[f32],
        channels: Range<usize>,
        out: Cells,
    ) {
        let (level, step) = (self.level, self.level.panel_width());
        let outside = self.pixels.len() * step;
        let mut tile = 0;
        for image in self.images.clone() {
            let upcoming = self.prefetch(address(out), image, channels.clone());
            let staged = &mut self.buffer[..];
            vectorized!(level, s => for rows in &self.rows {
                for columns in &self.columns {
                    for lane in (0..channels.len()).step_by(s.lanes()) {
                        let from = (&points[tile * steps.tile + lane..], Spaced(steps.point));
                        let to = (&mut staged[lane..], Clipped { rows, columns, outside });
                        let bias = s.load(bias.get(lane..).unwrap_or_default());
                        apply::<_, transforms::Output, 6, TILE>(s, from, to, Some(bias));
                    }
                    upcoming.advance();
                    tile += 1;
                }
            });
            let planes = Matrix::row_major(&self.buffer, [self.pixels.len(), channels.len()], step)
                .transposed();
            planes.copy_to(level, &out[self.start(image, channels.start)..], self.shape.plane());
        }
    }
}
