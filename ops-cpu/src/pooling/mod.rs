//! Pooling over the planes of NCHW images, and its gradient.

mod halving;
mod slices;
#[cfg(test)]
mod tests;
mod windows;

use std::ops::Range;

pub use self::slices::Slices;
use crate::rows;
use crate::simd::{Level, Vector};
use crate::tasks::{self, Blocks};

/// The largest plane that the general routines copy to scratch.
const LARGEST_STAGED: usize = 1 << 16;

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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Halving,
    WholePlane,
    Windows,
}

#[derive(Clone, Debug)]
pub struct Pooling {
    reduction: Reduction,
    method: Method,
    height: usize,
    width: usize,
    rows: Vec<Span>,
    columns: Vec<Span>,
}

/// Where `top` stays the maximum although `next` follows it.
#[inline(always)]
fn keeps<V: Vector>(top: V, next: V) -> V::Mask {
    next.le(top) | top.ne(top)
}

#[inline(always)]
fn winner<V: Vector>(top: V, next: V) -> V {
    V::select(keeps(top, next), top, next)
}

impl Pooling {
    /// None if there is no fast routine for these windows.
    pub fn new(
        reduction: Reduction,
        [height, width]: [usize; 2],
        [rows, columns]: [Vec<Span>; 2],
    ) -> Option<Self> {
        let both =
            |test: &dyn Fn(&[Span], usize) -> bool| test(&rows, height) && test(&columns, width);
        let is_inside = |span: &Span, len| !span.covered.is_empty() && span.covered.end <= len;
        let are_pairs = |spans: &[Span], len| {
            spans.len() == len / 2
                && spans.iter().enumerate().all(|(i, span)| span.covered == (2 * i..2 * i + 2))
        };
        let is_whole = |spans: &[Span], len| matches!(spans, [span] if span.covered == (0..len));
        let method = match reduction {
            _ if !both(&|spans, len| {
                !spans.is_empty() && spans.iter().all(|span| is_inside(span, len))
            }) =>
            {
                return None;
            }
            Reduction::Max if both(&are_pairs) => Method::Halving,
            Reduction::Mean if both(&is_whole) => Method::WholePlane,
            _ if height * width <= LARGEST_STAGED => Method::Windows,
            _ => return None,
        };
        Some(Self { reduction, method, height, width, rows, columns })
    }

    pub fn forward(&self, level: Level, data: &[f32], out: &mut [f32]) {
        let (input, output) = self.plane_lens();
        let (threads, planes) = self.blocks(level, data, out);
        tasks::for_each_chunk(threads, out, planes.size * output, |block, out| {
            let data = &data[planes.get(block).start * input..planes.get(block).end * input];
            match self.method {
                Method::Halving => halving::forward(level, self, data, out),
                Method::Windows => windows::forward(level, self, data, out),
                Method::WholePlane => {
                    for (out, plane) in out.iter_mut().zip(data.chunks(input)) {
                        let total: f64 = plane
                            .chunks(2048)
                            .map(|piece| f64::from(rows::sum(level, piece)))
                            .sum();
                        *out = (total / f64::from(self.divisor(0, 0))) as f32;
                    }
                }
            }
        });
    }

    /// Only a maximum reads `data`.
    pub fn backward(&self, level: Level, head: &[f32], data: &[f32], grad: &mut [f32]) {
        let (input, output) = self.plane_lens();
        let (threads, planes) = self.blocks(level, grad, head);
        tasks::for_each_chunk(threads, grad, planes.size * input, |block, grad| {
            let planes = planes.get(block);
            let head = &head[planes.start * output..planes.end * output];
            let data = if self.reduction == Reduction::Max {
                &data[planes.start * input..planes.end * input]
            } else {
                &[]
            };
            match self.method {
                Method::Halving => halving::backward(level, self, head, data, grad),
                Method::Windows => windows::backward(level, self, head, data, grad),
                Method::WholePlane => {
                    grad.chunks_mut(input)
                        .zip(head)
                        .for_each(|(grad, head)| grad.fill(head / self.divisor(0, 0)));
                }
            }
        });
    }

    fn plane_lens(&self) -> (usize, usize) {
        (self.height * self.width, self.rows.len() * self.columns.len())
    }

    fn divisor(&self, row: usize, column: usize) -> f32 {
        self.rows[row].divisor as f32 * self.columns[column].divisor as f32
    }

    /// The threads to use, and the planes of each task.
    fn blocks(&self, level: Level, data: &[f32], out: &[f32]) -> (usize, Blocks) {
        let (input, output) = self.plane_lens();
        let planes = data.len() / input;
        assert!(data.len() == planes * input && out.len() == planes * output);
        let threads = tasks::threads_for(data.len() / 2);
        let unit = if self.method == Method::Windows { level.lanes() } else { 1 };
        (threads, Blocks::about(planes, if threads > 1 { 8 * threads } else { 1 }, unit))
    }
}
