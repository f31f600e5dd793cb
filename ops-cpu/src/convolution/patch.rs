//! Tiles of pixels, and NHWC copies of the parts of images that belong to them.

use std::ops::Range;

use remx_sdk::simd::Level;

use super::{Axis, Convolution};
use crate::matrix::{Matrix, Prefetch, transpose};
use crate::scratch::{LINE, Scratch};
use crate::tasks::{Blocks, Shared, cells, unravel};

/// The order of the axes of images: batch (N), channels (C), height (H) and width (W).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Nchw,
    Nhwc,
}

impl Layout {
    /// For images of so many channels and pixels. None if they are in that order already.
    pub fn nhwc_copy(self, level: Level, images: &[f32], shape: [usize; 2]) -> Option<Scratch> {
        (self == Self::Nchw && !shape.contains(&1)).then(|| {
            let mut copy = Scratch::new(images.len());
            transpose(level, images, shape, &mut copy);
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
    /// Its pixels' numbers in a batch of this size. They must follow one another.
    pub fn pixels(&self, [_, height, width]: [usize; 3]) -> Range<usize> {
        let first = (self.images.start * height + self.rows.start) * width + self.columns.start;
        first..first + self.len()
    }

    /// The same for any part of one image, as runs of pixels that follow one another.
    pub fn runs(self, size: [usize; 3]) -> impl Iterator<Item = Range<usize>> {
        let Range { start, end } = self.pixels(size);
        let len = if self.columns.len() == size[2] { end - start } else { self.columns.len() };
        (0..(end - start) / len).map(move |row| start + row * size[2]..start + row * size[2] + len)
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
    level: Level,
    /// Of the large batch, and the pixels and the channels of one of its images.
    layout: Layout,
    whole: [usize; 2],
    images: Range<usize>,
    /// The rows and columns of a small image, and where its pixels come from.
    pub size: [usize; 2],
    runs: Vec<Run>,
    step: usize,
    /// The value of the padding.
    pub blank: f32,
}

impl Patch {
    /// The data under a tile of outputs with its padding, and the convolution of that alone.
    pub fn under(
        level: Level,
        layout: Layout,
        conv: &Convolution,
        tile: &Tile,
    ) -> (Convolution, Self) {
        let (height, down) = Side::under(conv.height, &tile.rows);
        let (width, across) = Side::under(conv.width, &tile.columns);
        let own = Convolution { batch: tile.images.len(), height, width, ..*conv };
        (own, Self::new(level, layout, (conv.input_size(), conv.channels), tile, [down, across]))
    }

    pub fn of_output(level: Level, layout: Layout, conv: &Convolution, tile: &Tile) -> Self {
        let sides = [Side::of(&tile.rows, 0), Side::of(&tile.columns, 0)];
        Self::new(level, layout, (conv.output_size(), conv.filters), tile, sides)
    }

    /// With `margin` more pixels at both ends of each row.
    pub fn of_data(
        level: Level,
        layout: Layout,
        conv: &Convolution,
        tile: &Tile,
        margin: usize,
    ) -> Self {
        let sides = [Side::of(&tile.rows, 0), Side::of(&tile.columns, margin)];
        Self::new(level, layout, (conv.input_size(), conv.channels), tile, sides)
    }

    fn new(
        level: Level,
        layout: Layout,
        ([_, height, width], channels): ([usize; 3], usize),
        tile: &Tile,
        [down, across]: [Side; 2],
    ) -> Self {
        let mut runs = Vec::<Run>::with_capacity(down.len * across.runs.len());
        for (rows, row) in down.runs.iter().flat_map(|rows| (0..rows.len).map(move |i| (rows, i))) {
            for run in &across.runs {
                let patch = (rows.patch + row) * across.len + run.patch;
                let image = (rows.image + row * down.step) * width + run.image;
                let ends = runs
                    .last()
                    .map(|last| [last.patch + last.len, last.image + last.len * across.step]);
                match runs.last_mut() {
                    Some(last) if ends == Some([patch, image]) => last.len += run.len,
                    _ => runs.push(Run { patch, image, len: run.len }),
                }
            }
        }
        let (images, whole) = (tile.images.clone(), [height * width, channels]);
        let (size, step) = ([down.len, across.len], across.step);
        Self { level, layout, whole, images, size, runs, step, blank: 0.0 }
    }

    fn plane(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// Calls `visit` with blocks of `[pixels, channels]`: where they start in the patch, whose pixels
    /// are `step` apart, and in the large batch; their shape; and their steps in the large batch.
    fn for_each_block(
        &self,
        channels: Range<usize>,
        step: usize,
        mut visit: impl FnMut([usize; 2], [usize; 2], [usize; 2]),
    ) {
        let ([plane, all], count) = (self.whole, channels.len());
        // The prefetcher follows only a few planes at a time.
        let (parts, [pixel_step, channel_step]) = match self.layout {
            Layout::Nchw => (Blocks::about(count, count / LINE, 1), [1, plane]),
            Layout::Nhwc => (Blocks::of(count, count), [all, 1]),
        };
        for (index, image) in self.images.clone().enumerate() {
            for part in parts.iter() {
                let first = image * plane * all + (channels.start + part.start) * channel_step;
                for run in &self.runs {
                    let own = (index * self.plane() + run.patch) * step + part.start;
                    let steps = [self.step * pixel_step, channel_step];
                    visit([own, first + run.image * pixel_step], [run.len, part.len()], steps);
                }
            }
        }
    }

    /// Its part of some channels, to be fetched during so many `rows` of products.
    pub fn prefetch(&self, images: *const f32, channels: Range<usize>, rows: usize) -> Prefetch {
        let ([plane, all], count) = (self.whole, self.images.len());
        let ends = self.runs.iter().map(|run| [run.image, run.image + run.len * self.step]);
        let [first, end] = ends.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default();
        let (channel, len, pixels) = (channels.start, channels.len(), end - first);
        let (start, shape, step) = match self.layout {
            _ if len == 0 || pixels > 4 * self.plane() => return Prefetch::nothing(),
            Layout::Nchw if count > 1 => (channel * plane, [count, len * plane], all * plane),
            Layout::Nchw => (channel * plane + first, [len, pixels], plane),
            Layout::Nhwc => (first * all + channel, [(count - 1) * plane + pixels, len], all),
        };
        let start = images.wrapping_add(self.images.start * plane * all + start);
        Prefetch::new(start, shape, [step, 1], rows)
    }

    /// Some channels and the distance between pixels, if they and a vector more can be read in place.
    pub fn borrow<'a>(&self, images: &'a [f32], first: usize) -> Option<(&'a [f32], usize)> {
        let ([plane, all], &[run]) = (self.whole, &self.runs[..]) else { return None };
        let is_dense = self.layout == Layout::Nhwc
            && (run.len, self.step) == (self.plane(), 1)
            && (self.images.len() == 1 || run.len == plane);
        let start = (self.images.start * plane + run.image) * all + first;
        let values = images.get(start..start + self.images.len() * run.len * all + LINE)?;
        // Pixels that are many lines apart would evict each other.
        (is_dense && !all.is_multiple_of(8 * LINE)).then_some((values, all))
    }

    /// Copies some channels to pixels that are `step` apart.
    pub fn read(&self, images: &[f32], channels: Range<usize>, step: usize) -> Scratch {
        let mut patch = Scratch::new(self.images.len() * self.plane() * step);
        let fills_vectors =
            step == channels.len() || channels.len().is_multiple_of(self.level.lanes());
        for image in patch.chunks_mut(self.plane() * step) {
            let mut end = 0;
            for run in self.runs.iter().filter(|_| fills_vectors) {
                image[end..run.patch * step].fill(self.blank);
                end = (run.patch + run.len) * step;
            }
            image[end..].fill(self.blank);
        }
        self.for_each_block(channels, step, |[own, start], shape, steps| {
            let block = Matrix::new(&images[start..], shape, steps);
            block.copy_to(self.level, cells(&mut patch[own..]), step);
        });
        patch
    }

    /// Copies pixels that are `step` apart to some channels. The patch must be that of a tile itself.
    ///
    /// # Safety
    /// No other task may touch these channels of the tile.
    pub unsafe fn write(&self, patch: &[f32], step: usize, channels: Range<usize>, out: &Shared) {
        self.for_each_block(channels, step, |[own, start], shape, steps| {
            let block = Matrix::row_major(&patch[own..], shape, step);
            // SAFETY: the caller's promise.
            let to = unsafe { &out.cells()[start..] };
            match self.layout {
                Layout::Nchw => block.transposed().copy_to(self.level, to, steps[1]),
                Layout::Nhwc => block.copy_to(self.level, to, steps[0]),
            }
        });
    }
}
