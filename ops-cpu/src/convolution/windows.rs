//! The windows of a convolution, as the addresses of runs of values.

use std::ops::Range;

use remx_sdk::scratch;
use remx_sdk::simd::{Level, vectorized};

use super::panels::Panel;
use super::patch::{Layout, Patch, Tile};
use super::product::Product;
use super::{Axis, Convolution};
use crate::scratch::Scratch;
use crate::tasks;

/// Where each window of a patch starts, and where each tap is in it. Pixels are `step` apart.
pub fn offsets(conv: &Convolution, step: usize) -> [Vec<usize>; 2] {
    let Convolution { height, width, .. } = *conv;
    let (row, mut windows) =
        (width.input * step, Vec::with_capacity(conv.batch * conv.output_plane()));
    for top in (0..conv.batch).map(|image| image * height.input) {
        for first in (0..height.output()).map(|y| (top + y * height.stride) * row) {
            windows.extend((0..width.output()).map(|x| first + x * width.stride * step));
        }
    }
    [windows, tap_offsets(conv, step)]
}

fn tap_offsets(conv: &Convolution, step: usize) -> Vec<usize> {
    let Convolution { height, width, .. } = *conv;
    let pixel = |tap| {
        tap / width.kernel * height.dilation * width.input + tap % width.kernel * width.dilation
    };
    (0..conv.taps()).map(|tap: usize| pixel(tap) * step).collect()
}

/// Where the windows of some pixels lie.
pub struct Windows {
    runs: Vec<*const f32>,
    per_pixel: usize,
    /// Where the values of a run are, as `[group][tap][channel]`, unless it is one pixel.
    offsets: Option<Vec<usize>>,
    /// The patch that the runs are in, or else the run that stands for padding.
    copy: Scratch,
    skips_padding: bool,
}

impl Windows {
    /// One run for each window, in a copy of the patch that `conv` is of. That suits few channels.
    pub fn in_patch(conv: &Convolution, patch: &Patch, data: &[f32]) -> Self {
        let channels = conv.channels;
        let (copy, [windows, taps]) =
            (patch.read(data, 0..channels, channels), offsets(conv, channels));
        let mut values = scratch::reserve(taps.len() * channels);
        for first in (0..channels).step_by(conv.group_channels()) {
            taps.iter()
                .for_each(|tap| values.extend(tap + first..tap + first + conv.group_channels()));
        }
        let runs = windows.into_iter().map(|start| copy.as_ptr().wrapping_add(start)).collect();
        Self { runs, per_pixel: 1, offsets: Some(values), copy, skips_padding: false }
    }

    /// The same for a tile of outputs of NCHW data, whose planes are copied as they are.
    pub fn in_planes(level: Level, conv: &Convolution, tile: &Tile, data: &[f32]) -> Self {
        let (channels, Tile { images, rows, columns }) = (conv.channels, tile);
        let planes = Convolution { batch: conv.batch * channels, channels: 1, ..*conv };
        let all = images.start * channels..images.end * channels;
        let tile = Tile { images: all, rows: rows.clone(), columns: columns.clone() };
        let (own, patch) = Patch::under(level, Layout::Nhwc, &planes, &tile);
        let (copy, plane) = (patch.read(data, 0..1, 1), own.input_plane());
        let [windows, taps] = offsets(&Convolution { batch: 1, ..own }, 1);
        let mut runs = scratch::reserve(images.len() * windows.len());
        for image in copy.chunks(channels * plane) {
            runs.extend(windows.iter().map(|&start| image.as_ptr().wrapping_add(start)));
        }
        let mut values = scratch::reserve(taps.len() * channels);
        for first in (0..channels).step_by(conv.group_channels()) {
            let own = first..first + conv.group_channels();
            taps.iter().for_each(|tap| values.extend(own.clone().map(|it| it * plane + tap)));
        }
        Self { runs, per_pixel: 1, offsets: Some(values), copy, skips_padding: false }
    }

    /// Each pixel of NHWC data as a window.
    pub fn of_pixels(data: &[f32], channels: usize) -> Self {
        let runs = scratch::collect(data.chunks_exact(channels).map(<[f32]>::as_ptr));
        Self { runs, per_pixel: 1, offsets: None, copy: Scratch::new(0), skips_padding: false }
    }

    /// The same for a copy of some `pixels`, times the gate of each image and channel.
    pub fn gated(
        level: Level,
        conv: &Convolution,
        [data, gates]: [&[f32]; 2],
        pixels: Range<usize>,
    ) -> Self {
        assert!(conv.is_pointwise());
        let (channels, plane) = (conv.channels, conv.input_plane());
        let mut copy = Scratch::new(pixels.len() * channels);
        vectorized!(level, s => for (pixel, to) in pixels.zip(copy.chunks_exact_mut(channels)) {
            let from = data[pixel * channels..][..channels].chunks(s.lanes());
            let gates = gates[pixel / plane * channels..][..channels].chunks(s.lanes());
            for ((to, from), gates) in to.chunks_mut(s.lanes()).zip(from).zip(gates) {
                s.store(s.load(from) * s.load(gates), to);
            }
        });
        let windows = Self::of_pixels(&copy, channels);
        Self { copy, ..windows }
    }

    /// One run for each tap, where it lies in the data. Padding is skipped if its bits are 0.
    pub fn in_place(conv: &Convolution, data: &[f32], blank: f32, pixels: Range<usize>) -> Self {
        let (Convolution { channels, height, width, .. }, per_pixel) = (*conv, conv.taps());
        if conv.is_pointwise() {
            return Self::of_pixels(
                &data[pixels.start * channels..pixels.end * channels],
                channels,
            );
        }
        let mut padding = Scratch::new(if height.pad + width.pad > 0 { channels } else { 0 });
        padding.fill(blank);
        let mut runs = scratch::reserve(pixels.len() * per_pixel);
        let size @ [_, rows, columns] = conv.output_size();
        let [mut image, mut y, mut x] = tasks::unravel(pixels.start, size);
        // A place before the image wraps around to one far beyond it.
        let place = |axis: &Axis, index: usize, tap: usize| {
            (index * axis.stride + tap * axis.dilation).wrapping_sub(axis.pad)
        };
        let taps = tap_offsets(conv, channels);
        let [whole_rows, whole_columns] = [height, width].map(|axis| axis.whole_windows());
        let mut left = pixels.len();
        while left > 0 {
            let start = |row: usize, column: usize| {
                data[((image * height.input + row) * width.input + column) * channels..].as_ptr()
            };
            let mut count = 1;
            if whole_rows.contains(&y) && whole_columns.contains(&x) {
                count = left.min(whole_columns.end - x);
                let (first, done) = (start(place(&height, y, 0), place(&width, x, 0)), runs.len());
                runs.resize(done + count * per_pixel, first);
                for (tap, offset) in taps.iter().enumerate() {
                    let slots = runs[done + tap..].iter_mut().step_by(per_pixel).enumerate();
                    slots.for_each(|(i, run)| {
                        *run = first.wrapping_add(i * width.stride * channels + offset)
                    });
                }
            } else {
                for row in (0..height.kernel).map(|tap| place(&height, y, tap)) {
                    for column in (0..width.kernel).map(|tap| place(&width, x, tap)) {
                        let is_inside = row < height.input && column < width.input;
                        runs.push(if is_inside { start(row, column) } else { padding.as_ptr() });
                    }
                }
            }
            (image, y, x) = match (y + 1 == rows, x + count == columns) {
                (true, true) => (image + 1, 0, 0),
                (false, true) => (image, y + 1, 0),
                _ => (image, y, x + count),
            };
            left -= count;
        }
        Self { runs, per_pixel, offsets: None, copy: padding, skips_padding: blank.to_bits() == 0 }
    }

    /// Their product with a `panel`, whose values are `packed`, for pixels that start the output.
    pub fn product<'a, K>(
        &'a self,
        conv: &Convolution,
        panel: &Panel,
        packed: &'a [f32],
        sink: &'a K,
    ) -> Product<'a, K> {
        let length = conv.group_channels() * conv.taps() / self.per_pixel;
        let part = panel.group * length..(panel.group + 1) * length;
        let product = self.plain_product(part, packed, panel.filters.clone(), sink);
        Product { out_step: conv.filters, ..product }
    }

    /// The product of a `part` of each run with the panel of some `filters`, with which
    /// the rows of the sink end.
    pub fn plain_product<'a, K>(
        &'a self,
        part: Range<usize>,
        panel: &'a [f32],
        filters: Range<usize>,
        sink: &'a K,
    ) -> Product<'a, K> {
        Product {
            runs: &self.runs,
            runs_per_row: self.per_pixel,
            zeros: if self.skips_padding { self.copy.as_ptr() } else { std::ptr::null() },
            offsets: self.offsets.as_deref(),
            part,
            panel,
            upcoming: None,
            prefetch: None,
            first: filters.start,
            out_step: filters.end,
            filters,
            sink,
        }
    }
}
