//! Tiles of output pixels, and the padded patches of input that their windows cover.

use std::ops::Range;

use super::{Axis, Convolution};
use crate::matrix::microkernel::OffsetTable;
use crate::matrix::{Matrix, Prefetch};
use crate::rows;
use crate::scratch::spread;
use crate::simd::{Level, vectorized};
use crate::tasks::{Blocks, Cells, Shared, unravel};

/// The layout of a patch along one axis: output `o` finds tap `t` at `o * output_step + t * tap_step`.
///
/// It is a stretch of the padded input, unless a large stride or dilation would leave most of that
/// unused. Then it holds one run of samples per tap.
#[derive(Clone, Copy)]
struct PatchAxis {
    axis: Axis,
    outputs: usize,
    per_tap: bool,
    len: usize,
    output_step: usize,
    tap_step: usize,
}

/// `len` consecutive places of a patch that come from the image rather than from its padding.
#[derive(Clone, Copy)]
struct Run {
    patch: usize,
    image: usize,
    len: usize,
}

impl PatchAxis {
    fn new(axis: Axis, outputs: usize) -> Self {
        let stretch = (outputs - 1) * axis.stride + axis.window();
        let per_tap = axis.kernel * outputs < stretch;
        let (len, output_step, tap_step) = if per_tap {
            (axis.kernel * outputs, 1, outputs)
        } else {
            (stretch, axis.stride, axis.dilation)
        };
        Self { axis, outputs, per_tap, len, output_step, tap_step }
    }

    /// The distance in the image between neighbours in a run.
    fn image_step(&self) -> usize {
        if self.per_tap { self.axis.stride } else { 1 }
    }

    fn runs(&self, first_output: usize) -> impl Iterator<Item = Run> {
        let Axis { input, stride, pad, dilation, kernel } = self.axis;
        let (count, len) = if self.per_tap { (kernel, self.outputs) } else { (1, self.len) };
        let step = self.image_step();
        (0..count).filter_map(move |tap| {
            let padded = first_output * stride + tap * dilation;
            let first = pad.saturating_sub(padded).div_ceil(step);
            let end = (pad + input).saturating_sub(padded).div_ceil(step).min(len);
            (first < end).then(|| Run {
                patch: tap * len + first,
                image: padded + first * step - pad,
                len: end - first,
            })
        })
    }
}

/// The same consecutive output pixels of some images: whole images, whole rows or part of one row.
pub struct Tile {
    pub images: Range<usize>,
    /// Positions in an output plane.
    pub pixels: Range<usize>,
    /// Where one image's part of the patch comes from, as offsets into a plane.
    runs: Vec<Run>,
}

impl Tile {
    pub fn len(&self) -> usize {
        self.images.len() * self.pixels.len()
    }
}

/// How a convolution's output is cut into tiles. Patches are `[channel][image][row][column]`.
pub struct Tiling {
    conv: Convolution,
    images: Blocks,
    rows: Blocks,
    columns: Blocks,
    down: PatchAxis,
    across: PatchAxis,
}

impl Tiling {
    pub fn new(conv: &Convolution, most_pixels: usize) -> Self {
        let (height, width) = (conv.height.output(), conv.width.output());
        let columns = Blocks::up_to(width, most_pixels);
        let rows = Blocks::up_to(height, most_pixels / width);
        let images = Blocks::up_to(conv.batch, most_pixels / (height * width));
        let down = PatchAxis::new(conv.height, rows.size);
        let across = PatchAxis::new(conv.width, columns.size);
        Self { conv: *conv, images, rows, columns, down, across }
    }

    pub fn count(&self) -> usize {
        self.image_blocks() * self.tiles_per_image()
    }

    pub fn image_blocks(&self) -> usize {
        self.images.count()
    }

    fn tiles_per_image(&self) -> usize {
        self.rows.count() * self.columns.count()
    }

    /// The images of a block, and the numbers of the tiles that cover them.
    pub fn image_block(&self, block: usize) -> (Range<usize>, Range<usize>) {
        (
            self.images.get(block),
            block * self.tiles_per_image()..(block + 1) * self.tiles_per_image(),
        )
    }

    /// The pixels of the largest tile.
    pub fn tile_len(&self) -> usize {
        self.images.size * self.rows.size * self.columns.size
    }

    /// The places in one channel of a patch.
    pub fn patch_len(&self) -> usize {
        self.images.size * self.down.len * self.across.len
    }

    /// The distance between the channels of a patch.
    pub fn channel_step(&self) -> usize {
        spread(self.patch_len())
    }

    /// Whether the taps of one kernel row are neighbours in the patch.
    pub fn has_adjacent_taps(&self) -> bool {
        self.across.tap_step == 1
    }

    pub fn tile(&self, index: usize) -> Tile {
        let [block, row, column] =
            unravel(index, [self.images.count(), self.rows.count(), self.columns.count()]);
        let (rows, columns) = (self.rows.get(row), self.columns.get(column));
        let across: Vec<Run> = self.across.runs(columns.start).collect();
        let mut runs: Vec<Run> = Vec::with_capacity(self.down.len * across.len());
        for down in self.down.runs(rows.start) {
            for (i, run) in (0..down.len).flat_map(|i| across.iter().map(move |run| (i, run))) {
                let patch = (down.patch + i) * self.across.len + run.patch;
                let image =
                    (down.image + i * self.down.image_step()) * self.conv.width.input + run.image;
                match runs.last_mut() {
                    Some(last)
                        if last.patch + last.len == patch
                            && last.image + last.len * self.across.image_step() == image =>
                    {
                        last.len += run.len
                    }
                    _ => runs.push(Run { patch, image, len: run.len }),
                }
            }
        }
        let first = rows.start * self.columns.len + columns.start;
        Tile {
            images: self.images.get(block),
            pixels: first..first + rows.len() * columns.len(),
            runs,
        }
    }

    /// Where each pixel's window starts in a patch, times `scale`. Smaller tiles use a prefix.
    pub fn pixel_offsets(&self, scale: usize) -> OffsetTable {
        let (down, across) = (self.down, self.across);
        let rows = (0..self.images.size).flat_map(|image| {
            (0..down.outputs).map(move |row| image * down.len + row * down.output_step)
        });
        rows.flat_map(|row| {
            (0..across.outputs).map(move |x| (row * across.len + x * across.output_step) * scale)
        })
        .collect()
    }

    /// Where each tap lies relative to the start of its window.
    pub fn tap_offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let (down, across) = (self.down, self.across);
        (0..down.axis.kernel).flat_map(move |y| {
            (0..across.axis.kernel)
                .map(move |x| y * down.tap_step * across.len + x * across.tap_step)
        })
    }

    /// The offsets of every tap in the first `channels` of a patch, in the order of the weights.
    pub fn window_offsets(&self, channels: usize) -> OffsetTable {
        let step = self.channel_step();
        (0..channels)
            .flat_map(|channel| self.tap_offsets().map(move |tap| channel * step + tap))
            .collect()
    }

    /// Pairs the start of each plane of `channels` in the images with its place in a patch.
    fn planes(&self, tile: &Tile, channels: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
        let (conv, channel_step) = (self.conv, self.channel_step());
        let image_step = self.down.len * self.across.len;
        tile.images.clone().enumerate().flat_map(move |(i, image)| {
            channels.clone().enumerate().map(move |(c, channel)| {
                (
                    (image * conv.channels + channel) * conv.input_plane(),
                    c * channel_step + i * image_step,
                )
            })
        })
    }

    /// Fills `patch` with what the tile's windows cover in `channels` of `data`.
    pub fn gather(&self, tile: &Tile, data: &[f32], channels: Range<usize>, patch: &mut [f32]) {
        if tile.runs.iter().map(|run| run.len).sum::<usize>() < self.down.len * self.across.len {
            patch[..channels.len() * self.channel_step()].fill(0.0);
        }
        let step = self.across.image_step();
        for (plane, place) in self.planes(tile, channels) {
            for run in &tile.runs {
                let (from, to) =
                    (&data[plane + run.image..], &mut patch[place + run.patch..][..run.len]);
                if step == 1 {
                    to.copy_from_slice(&from[..run.len]);
                } else {
                    to.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * step]);
                }
            }
        }
    }

    /// The adjoint of `gather`: adds `patch` to the places it would be filled from.
    ///
    /// # Safety
    /// No other task may touch these channels of the tile's images.
    pub unsafe fn scatter(
        &self,
        level: Level,
        tile: &Tile,
        patch: &[f32],
        channels: Range<usize>,
        data: &Shared,
    ) {
        let step = self.across.image_step();
        for (plane, place) in self.planes(tile, channels) {
            // SAFETY: the caller owns the plane.
            let plane = unsafe { data.part(plane, self.conv.input_plane()) };
            vectorized!(level, s => for run in &tile.runs {
                let (from, to) = (&patch[place + run.patch..][..run.len], &mut plane[run.image..]);
                if step == 1 {
                    rows::add(s, from, &mut to[..run.len]);
                } else {
                    from.iter().enumerate().for_each(|(i, from)| to[i * step] += from);
                }
            });
        }
    }

    /// For each image of the tile: its first pixel's number in the tile, and its `[filter][pixel]` block.
    pub fn output_blocks<'a>(
        &self,
        tile: &Tile,
        out: &'a [f32],
        filters: Range<usize>,
    ) -> impl Iterator<Item = (usize, Matrix<'a>)> {
        let (shape, plane) = ([filters.len(), tile.pixels.len()], self.conv.output_plane());
        self.output_starts(tile, filters.start)
            .map(move |(pixel, start)| (pixel, Matrix::row_major(&out[start..], shape, plane)))
    }

    /// Writes `results`, which is `[pixel][filter]` with rows `step` apart, to the tile's place in `out`.
    pub fn write_output(
        &self,
        level: Level,
        tile: &Tile,
        results: &[f32],
        step: usize,
        filters: Range<usize>,
        out: Cells,
    ) {
        for (pixel, start) in self.output_starts(tile, filters.start) {
            let block = Matrix::row_major(
                &results[pixel * step..],
                [tile.pixels.len(), filters.len()],
                step,
            );
            block.transposed().copy_to(level, &out[start..], self.conv.output_plane());
        }
    }

    /// The tile's `filters` in its first image, to be fetched during `product_rows` rows.
    pub fn prefetch_output(
        &self,
        tile: &Tile,
        out: *const f32,
        filters: Range<usize>,
        product_rows: usize,
    ) -> Prefetch {
        let start = self.output_starts(tile, filters.start).next().map_or(0, |(_, start)| start);
        let shape = [filters.len(), tile.pixels.len()];
        Prefetch::new(out.wrapping_add(start), shape, [self.conv.output_plane(), 1], product_rows)
    }

    fn output_starts(&self, tile: &Tile, filter: usize) -> impl Iterator<Item = (usize, usize)> {
        let (filters, plane) = (self.conv.filters, self.conv.output_plane());
        tile.images.clone().enumerate().map(move |(i, image)| {
            (i * tile.pixels.len(), (image * filters + filter) * plane + tile.pixels.start)
        })
    }
}

/// `range` moved up by `offset`.
pub fn shifted(range: &Range<usize>, offset: usize) -> Range<usize> {
    range.start + offset..range.end + offset
}
