//! Tiles of pixels, and NHWC copies of the parts of images that belong to them.

use std::ops::Range;

use super::{Axis, Convolution};
use crate::matrix::{Matrix, Prefetch, transpose};
use crate::scratch::{LINE, Scratch};
use crate::simd::Level;
use crate::tasks::{Blocks, Shared, cells, unravel};

/// The order of the axes of images: batch (N), channels (C), height (H) and width (W).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Nchw,
    Nhwc,
}

impl Layout {
    /// None if the images are in that order already.
    pub fn nhwc_copy(
        self,
        level: Level,
        images: &[f32],
        [channels, plane]: [usize; 2],
    ) -> Option<Scratch> {
        (self == Self::Nchw && channels > 1 && plane > 1).then(|| {
            let mut copy = Scratch::new(images.len());
            transpose(level, images, [channels, plane], &mut copy);
            copy
        })
    }
}

/// The same rectangle of pixels in some images.
pub struct Tile {
    pub images: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Tile {
    /// Its first pixel's number in a batch of this size.
    pub fn start(&self, [_, height, width]: [usize; 3]) -> usize {
        (self.images.start * height + self.rows.start) * width + self.columns.start
    }

    pub fn len(&self) -> usize {
        self.images.len() * self.rows.len() * self.columns.len()
    }
}

/// The images, rows and columns of a batch, cut into tiles.
pub struct Tiles([Blocks; 3]);

impl Tiles {
    /// A tile has up to about so many `pixels`, and starts at a multiple of `unit` down and across.
    /// If that is 1, its pixels follow one another.
    pub fn new([batch, height, width]: [usize; 3], pixels: usize, unit: usize) -> Self {
        let cut = |len: usize, most: usize| {
            Blocks::about(len, len.div_ceil((most / unit).max(1) * unit), unit)
        };
        let columns = cut(width, pixels / unit.min(height));
        let rows = cut(height, pixels / columns.size);
        let plane = height.next_multiple_of(unit) * width.next_multiple_of(unit);
        Self([Blocks::up_to(batch, pixels / plane), rows, columns])
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|blocks| blocks.count()).product()
    }

    pub fn get(&self, index: usize) -> Tile {
        let indices = unravel(index, self.0.map(Blocks::count));
        let [images, rows, columns] = [0, 1, 2].map(|axis| self.0[axis].get(indices[axis]));
        Tile { images, rows, columns }
    }
}

/// `len` consecutive places of a patch that come from the image rather than from its padding.
#[derive(Clone, Copy)]
struct Run {
    patch: usize,
    image: usize,
    len: usize,
}

/// One axis of a patch.
struct Side {
    len: usize,
    runs: Vec<Run>,
    /// The distance in the image between neighbours in a run.
    step: usize,
}

impl Side {
    /// What some windows cover, and the axis that slides the same windows over that.
    ///
    /// It is a stretch of the padded input, unless a large stride or dilation would leave most of
    /// that unused. Then it has one run of samples for each tap.
    fn under(axis: Axis, outputs: &Range<usize>) -> (Axis, Self) {
        let stretch = (outputs.len() - 1) * axis.stride + axis.window();
        let (own, count, step) = match axis.kernel * outputs.len() {
            input if input < stretch => {
                let own = Axis { input, stride: 1, dilation: outputs.len(), pad: 0, ..axis };
                (own, axis.kernel, axis.stride)
            }
            _ => (Axis { input: stretch, pad: 0, ..axis }, 1, 1),
        };
        let run = |tap: usize| {
            let (padded, len) =
                (outputs.start * axis.stride + tap * axis.dilation, own.input / count);
            let first = axis.pad.saturating_sub(padded).div_ceil(step);
            let end = (axis.pad + axis.input).saturating_sub(padded).div_ceil(step).min(len);
            (first < end).then(|| Run {
                patch: tap * len + first,
                image: padded + first * step - axis.pad,
                len: end - first,
            })
        };
        (own, Self { len: own.input, runs: (0..count).filter_map(run).collect(), step })
    }

    fn of(places: &Range<usize>, margin: usize) -> Self {
        let run = Run { patch: margin, image: places.start, len: places.len() };
        Self { len: places.len() + 2 * margin, runs: vec![run], step: 1 }
    }
}

/// Where the pixels of a small NHWC batch lie in a large one.
pub struct Patch {
    images: Range<usize>,
    /// The pixels of one of its images, and where those come from.
    plane: usize,
    runs: Vec<Run>,
    step: usize,
    /// The pixels and the channels of a large image.
    whole: [usize; 2],
}

impl Patch {
    /// The data under a tile of outputs with its padding, and the convolution of that alone.
    pub fn under(conv: &Convolution, tile: &Tile) -> (Convolution, Self) {
        let (height, down) = Side::under(conv.height, &tile.rows);
        let (width, across) = Side::under(conv.width, &tile.columns);
        let own = Convolution { batch: tile.images.len(), height, width, ..*conv };
        (own, Self::new(conv.input_size(), conv.channels, tile, [down, across]))
    }

    /// A tile itself, with `margin` more pixels at both ends of each row.
    pub fn of(size: [usize; 3], channels: usize, tile: &Tile, margin: usize) -> Self {
        Self::new(size, channels, tile, [Side::of(&tile.rows, 0), Side::of(&tile.columns, margin)])
    }

    fn new(
        [_, height, width]: [usize; 3],
        channels: usize,
        tile: &Tile,
        [down, across]: [Side; 2],
    ) -> Self {
        let mut runs = Vec::<Run>::with_capacity(down.len * across.runs.len());
        for (rows, row) in down.runs.iter().flat_map(|rows| (0..rows.len).map(move |i| (rows, i))) {
            for run in &across.runs {
                let patch = (rows.patch + row) * across.len + run.patch;
                let image = (rows.image + row * down.step) * width + run.image;
                match runs.last_mut() {
                    Some(last)
                        if last.patch + last.len == patch
                            && last.image + last.len * across.step == image =>
                    {
                        last.len += run.len
                    }
                    _ => runs.push(Run { patch, image, len: run.len }),
                }
            }
        }
        let (images, whole) = (tile.images.clone(), [height * width, channels]);
        Self { images, plane: down.len * across.len, runs, step: across.step, whole }
    }

    /// Calls `visit` with blocks of `[pixels, channels]`: their first pixel and channel in the patch,
    /// their shape, and their start and steps in the large batch.
    fn for_each_block(
        &self,
        layout: Layout,
        channels: Range<usize>,
        mut visit: impl FnMut([usize; 2], [usize; 2], usize, [usize; 2]),
    ) {
        let [plane, all] = self.whole;
        // The prefetcher follows only a few planes at a time.
        let (parts, [pixel_step, channel_step]) = match layout {
            Layout::Nchw => (Blocks::about(channels.len(), channels.len() / LINE, 1), [1, plane]),
            Layout::Nhwc => (Blocks::of(channels.len(), channels.len()), [all, 1]),
        };
        for (index, image) in self.images.clone().enumerate() {
            for part in parts.iter() {
                let first = image * plane * all + (channels.start + part.start) * channel_step;
                for run in &self.runs {
                    let (corner, shape) =
                        ([index * self.plane + run.patch, part.start], [run.len, part.len()]);
                    let steps = [self.step * pixel_step, channel_step];
                    visit(corner, shape, first + run.image * pixel_step, steps);
                }
            }
        }
    }

    /// Its part of some channels, to be fetched during so many `rows` of products.
    pub fn prefetch(
        &self,
        (images, layout): (*const f32, Layout),
        channels: Range<usize>,
        rows: usize,
    ) -> Prefetch {
        let ([plane, all], count) = (self.whole, self.images.len());
        let ends = self.runs.iter().map(|run| [run.image, run.image + run.len * self.step]);
        let [first, end] = ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default();
        let (start, shape, step) = match layout {
            _ if channels.is_empty() || end - first > 4 * self.plane => return Prefetch::nothing(),
            Layout::Nchw if count > 1 => {
                (channels.start * plane, [count, channels.len() * plane], all * plane)
            }
            Layout::Nchw => (channels.start * plane + first, [channels.len(), end - first], plane),
            Layout::Nhwc => (
                first * all + channels.start,
                [(count - 1) * plane + end - first, channels.len()],
                all,
            ),
        };
        Prefetch::new(
            images.wrapping_add(self.images.start * plane * all + start),
            shape,
            [step, 1],
            rows,
        )
    }

    /// Some channels and the distance between pixels, if they can be read where they lie, and a
    /// vector after them.
    pub fn borrow<'a>(
        &self,
        (images, layout): (&'a [f32], Layout),
        channels: &Range<usize>,
    ) -> Option<(&'a [f32], usize)> {
        let ([plane, all], &[run]) = (self.whole, &self.runs[..]) else { return None };
        let is_dense =
            run.len == self.plane && self.step == 1 && (self.images.len() == 1 || run.len == plane);
        let start = (self.images.start * plane + run.image) * all + channels.start;
        let values = images.get(start..start + self.images.len() * run.len * all + LINE)?;
        // Pixels that are many lines apart would evict each other.
        (layout == Layout::Nhwc && is_dense && !all.is_multiple_of(8 * LINE))
            .then_some((values, all))
    }

    /// Copies some channels to pixels that are `step` apart. Padding is `blank`.
    pub fn read(
        &self,
        level: Level,
        (images, layout): (&[f32], Layout),
        channels: Range<usize>,
        (step, blank): (usize, f32),
    ) -> Scratch {
        let mut patch = Scratch::new(self.images.len() * self.plane * step);
        let has_unused_lanes =
            step > channels.len() && !channels.len().is_multiple_of(level.lanes());
        for image in patch.chunks_mut(self.plane * step) {
            let mut end = 0;
            for run in self.runs.iter().filter(|_| !has_unused_lanes) {
                image[end..run.patch * step].fill(blank);
                end = (run.patch + run.len) * step;
            }
            image[end..].fill(blank);
        }
        self.for_each_block(layout, channels, |[pixel, channel], shape, start, steps| {
            let to = cells(&mut patch[pixel * step + channel..]);
            Matrix::new(&images[start..], shape, steps).copy_to(level, to, step);
        });
        patch
    }

    /// Copies pixels that are `step` apart to some channels, for a patch [of](Self::of) a tile.
    ///
    /// # Safety
    /// No other task may touch these channels of the tile.
    pub unsafe fn write(
        &self,
        level: Level,
        (patch, step): (&[f32], usize),
        channels: Range<usize>,
        (images, layout): (&Shared, Layout),
    ) {
        self.for_each_block(layout, channels, |[pixel, channel], shape, start, steps| {
            let block = Matrix::row_major(&patch[pixel * step + channel..], shape, step);
            // SAFETY: the caller's promise.
            let to = unsafe { &images.cells()[start..] };
            match layout {
                Layout::Nchw => block.transposed().copy_to(level, to, steps[1]),
                Layout::Nhwc => block.copy_to(level, to, steps[0]),
            }
        });
    }
}
