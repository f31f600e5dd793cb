//! Pooling over up to three spatial axes, and its gradient, in NHWC.
//!
//! The planes of NCHW images are images with one channel. A few at a time become the channels of one
//! image, unless there is a routine that does not need vectors across channels.

mod halving;
#[cfg(test)]
mod tests;
mod windows;

use std::ops::Range;

use remx_sdk::simd::Level;

use crate::matrix::Matrix;
use crate::rows;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks, cells};
use crate::widening::Element;

/// Planes are transposed in larger groups if that many values hold them.
const STAGED_VALUES: usize = 64 << 10;

/// One window's extent along one axis.
#[derive(Clone, Debug)]
pub struct Span {
    pub covered: Range<usize>,
    /// This axis's factor in what a sum is divided by.
    pub divisor: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    /// The first NaN wins, or else the first maximum.
    Max,
    Mean,
}

/// How images with one channel are pooled.
#[derive(Clone, Copy, Debug, PartialEq)]
enum PlaneMethod {
    /// Each slice, and then along the depth if there is one.
    Halving,
    WholePlane,
    AsChannels,
}

#[derive(Clone, Debug)]
pub struct Pooling {
    pub reduction: Reduction,
    plane_method: PlaneMethod,
    /// Whether each pixel is in exactly one window.
    is_partition: bool,
    /// The depth, height and width of the data, and the windows along each.
    size: [usize; 3],
    spans: [Vec<Span>; 3],
}

impl Pooling {
    pub fn new(reduction: Reduction, size: [usize; 3], spans: [Vec<Span>; 3]) -> Self {
        assert!(
            spans
                .iter()
                .zip(size)
                .all(|(spans, len)| spans.iter().all(|span| span.covered.end <= len))
        );
        let has_windows_of = |axis: usize, len: usize| {
            let is_next = |(i, span): (usize, &Span)| span.covered == (len * i..len * (i + 1));
            spans[axis].len() == size[axis] / len && spans[axis].iter().enumerate().all(is_next)
        };
        let plane_method = match reduction {
            Reduction::Max if has_windows_of(1, 2) && has_windows_of(2, 2) => PlaneMethod::Halving,
            Reduction::Mean if (0..3).all(|axis| has_windows_of(axis, size[axis])) => {
                PlaneMethod::WholePlane
            }
            _ => PlaneMethod::AsChannels,
        };
        let is_partition = (0..3).all(|axis| {
            let len = spans[axis][0].covered.end;
            size[axis].is_multiple_of(len) && has_windows_of(axis, len)
        });
        Self { reduction, plane_method, is_partition, size, spans }
    }

    /// The pixels of an image of the data, and of the output.
    pub fn plane_lens(&self) -> [usize; 2] {
        [self.size.iter().product(), self.spans.iter().map(Vec::len).product()]
    }

    pub fn forward(&self, level: Level, data: &[impl Element], channels: usize, out: &mut [f32]) {
        let threads = tasks::threads_for(data.len().max(out.len()) / 2);
        let row_len = self.spans[2].len() * channels;
        let rows = Blocks::about(out.len() / row_len, 8 * threads, 1).size;
        tasks::for_each_chunk(threads, out, rows * row_len, |task, out| {
            self.pool_rows(level, (data, channels), task * rows, out)
        });
    }

    /// Only a maximum reads `data`.
    pub fn gradient(
        &self,
        level: Level,
        [head, data]: [&[f32]; 2],
        channels: usize,
        grad: &mut [f32],
    ) {
        let (threads, line_len) = (tasks::threads_for(grad.len()), self.size[2] * channels);
        // Two tasks both search a window that lies across their lines, so whole images are best.
        let lines = match Blocks::of(grad.len() / line_len, self.size[0] * self.size[1]) {
            images if images.count() >= 4 * threads => {
                Blocks::about(images.len, 8 * threads, images.size)
            }
            images => Blocks::about(images.len, threads, 1),
        };
        tasks::for_each_chunk(threads, grad, lines.size * line_len, |task, grad| {
            self.gradient_lines(level, [head, data], channels, lines.get(task), grad)
        });
    }

    /// [`Self::forward`] for one channel.
    pub fn forward_planes(&self, level: Level, data: &[f32], out: &mut [f32]) {
        let ([input, output], planes) = (self.plane_lens(), self.task_planes(level));
        tasks::for_each_chunk(
            tasks::threads_for(data.len() / 2),
            out,
            planes * output,
            |task, out| {
                let planes = out.len() / output;
                let data = &data[task * self.task_planes(level) * input..][..planes * input];
                match self.plane_method {
                    PlaneMethod::Halving => match self.along_depth() {
                        None => halving::forward(level, self, data, out),
                        Some((depth, len)) => depth.pool_rows(
                            level,
                            (&self.halved(level, data, len)[..], len),
                            0,
                            out,
                        ),
                    },
                    PlaneMethod::WholePlane => {
                        for (out, plane) in out.iter_mut().zip(data.chunks(input)) {
                            let pieces =
                                plane.chunks(2048).map(|piece| f64::from(rows::sum(level, piece)));
                            *out = (pieces.sum::<f64>() / f64::from(self.whole_divisor())) as f32;
                        }
                    }
                    PlaneMethod::AsChannels => {
                        let (data, channels) = as_channels(level, data, planes);
                        let mut results = Scratch::new(output * channels);
                        self.pool_rows(level, (&data[..], channels), 0, &mut results);
                        as_planes(level, &results, channels, planes, out);
                    }
                }
            },
        );
    }

    /// [`Self::gradient`] for one channel.
    pub fn gradient_planes(&self, level: Level, [head, data]: [&[f32]; 2], grad: &mut [f32]) {
        let ([input, output], most) = (self.plane_lens(), self.task_planes(level));
        tasks::for_each_chunk(
            tasks::threads_for(grad.len() / 2),
            grad,
            most * input,
            |task, grad| {
                let planes = grad.len() / input;
                let head = &head[task * most * output..][..planes * output];
                let data = data
                    .get(task * most * input..)
                    .and_then(|own| own.get(..grad.len()))
                    .unwrap_or_default();
                match self.plane_method {
                    PlaneMethod::Halving => match self.along_depth() {
                        None => halving::gradient(level, self, head, data, grad),
                        Some((depth, len)) => {
                            let slices = self.halved(level, data, len);
                            let mut heads = Scratch::new(slices.len());
                            depth.gradient_lines(
                                level,
                                [head, &slices],
                                len,
                                0..planes,
                                &mut heads,
                            );
                            halving::gradient(level, self, &heads, data, grad);
                        }
                    },
                    PlaneMethod::WholePlane => {
                        let divisor = self.whole_divisor();
                        grad.chunks_mut(input)
                            .zip(head)
                            .for_each(|(grad, head)| grad.fill(head / divisor));
                    }
                    PlaneMethod::AsChannels => {
                        let [(head, channels), (data, _)] =
                            [head, data].map(|own| as_channels(level, own, planes));
                        let (mut sums, lines) =
                            (Scratch::new(input * channels), 0..self.size[0] * self.size[1]);
                        self.gradient_lines(level, [&head, &data], channels, lines, &mut sums);
                        as_planes(level, &sums, channels, planes, grad);
                    }
                }
            },
        );
    }

    /// The pooling of volumes whose slices have been pooled, and their pixels, which are its channels.
    fn along_depth(&self) -> Option<(Self, usize)> {
        let ([slices, rows, columns], one) =
            (&self.spans, || vec![Span { covered: 0..1, divisor: 1 }]);
        let is_flat = self.size[0] == 1 && matches!(&slices[..], [span] if span.covered == (0..1));
        let pooling =
            || Self::new(self.reduction, [1, 1, self.size[0]], [one(), one(), slices.clone()]);
        (!is_flat).then(|| (pooling(), rows.len() * columns.len()))
    }

    fn halved(&self, level: Level, data: &[f32], len: usize) -> Scratch {
        let mut slices = Scratch::new(data.len() / (self.size[1] * self.size[2]) * len);
        halving::forward(level, self, data, &mut slices);
        slices
    }

    fn whole_divisor(&self) -> f32 {
        self.spans.iter().map(|spans| spans[0].divisor as f32).product()
    }

    fn task_planes(&self, level: Level) -> usize {
        let [input, _] = self.plane_lens();
        match self.plane_method {
            PlaneMethod::AsChannels if 4 * level.lanes() * input <= STAGED_VALUES => {
                4 * level.lanes()
            }
            PlaneMethod::AsChannels => level.lanes(),
            _ => (STAGED_VALUES / 4).div_ceil(input),
        }
    }
}

/// One image with a channel for each of the `planes`, and its channels, which fill whole vectors.
fn as_channels(level: Level, values: &[f32], planes: usize) -> (Scratch, usize) {
    let (pixels, channels) = (values.len() / planes, planes.next_multiple_of(level.lanes()));
    let mut image = Scratch::new(pixels * channels);
    Matrix::new(values, [pixels, planes], [1, pixels]).pack(level, &mut image, channels);
    (image, channels)
}

fn as_planes(level: Level, image: &[f32], channels: usize, planes: usize, out: &mut [f32]) {
    let pixels = out.len() / planes;
    Matrix::new(image, [planes, pixels], [1, channels]).copy_to(level, cells(out), pixels);
}
