//! Convolutions in which each channel has filters of its own.

mod blocks;
mod sweep;

use std::ops::Range;

use remx_sdk::simd::{Level, vectorized};

use super::epilogue::Floats;
use super::product::Sink;
use super::{Convolution, Filters, Operands};
use crate::matrix::Matrix;
use crate::scratch::{LINE, Scratch};
use crate::tasks::{self, Blocks};
use crate::widening::Element;

/// The channels that are computed together, and how their data lies.
pub struct Strip {
    pub channels: Range<usize>,
    /// The distance between pixels.
    pub step: usize,
    /// The distance to the next row, if that is worth fetching.
    pub ahead: usize,
}

impl Strip {
    /// The first channel of each vector. If there are several, the last overlaps the one before
    /// rather than being ragged.
    #[inline(always)]
    fn vectors(&self, lanes: usize) -> impl Iterator<Item = usize> {
        let last = self.channels.end.saturating_sub(lanes).max(self.channels.start);
        self.channels.clone().step_by(lanes).map(move |first| first.min(last))
    }
}

/// If there are too few rows for the threads, they are cut into strips of at least so many channels.
const STRIP_CHANNELS: usize = 64;

/// As `[tap][channel]`.
pub fn pack(level: Level, conv: &Convolution, filters: Filters) -> Scratch {
    let (mut packed, taps) = (Scratch::lasting(filters.values.len()), conv.taps());
    Matrix::new(filters.values, [taps, conv.filters], [1, taps]).pack(
        level,
        &mut packed,
        conv.filters,
    );
    if filters.is_mirrored {
        packed.reverse();
        packed.chunks_mut(conv.filters).for_each(<[f32]>::reverse);
    }
    packed
}

/// Calls `body` for each strip of each row of the output, with the row's image, its number in that,
/// and its first pixel.
fn for_each_row(
    threads: usize,
    conv: &Convolution,
    body: impl Fn(&Strip, usize, [usize; 2]) + Sync,
) {
    let rows = conv.height.output();
    let blocks = Blocks::about(conv.batch * rows, 8 * threads, 1);
    let (step, ahead) = (conv.channels, conv.width.input * conv.channels);
    let strips = (2 * threads / blocks.count()).min(step / STRIP_CHANNELS).max(1);
    let edge =
        |strip: usize| if strip == strips { step } else { strip * step / strips / LINE * LINE };
    tasks::run(threads, blocks.count() * strips, |task| {
        let strip = Strip { channels: edge(task % strips)..edge(task % strips + 1), step, ahead };
        for row in blocks.get(task / strips) {
            body(&strip, row / rows, [row % rows, row * conv.width.output()]);
        }
    });
}

/// Where each row of one image starts.
fn rows_of<E>(conv: &Convolution, data: &[E], image: usize) -> impl Fn(usize) -> *const E {
    let (top, row_len) = (image * conv.height.input, conv.width.input * conv.channels);
    move |row| data[(top + row) * row_len..].as_ptr()
}

/// Each value so many times in a row.
fn repeated(threads: usize, data: &[f32], times: usize) -> Scratch {
    let mut copy = Scratch::new(data.len() * times);
    let size = data.len().div_ceil(threads);
    tasks::for_each_chunk(threads, &mut copy, size * times, |task, copy| {
        for first in 0..times {
            let slots = copy.chunks_exact_mut(times).zip(&data[task * size..]);
            slots.for_each(|(slots, &value)| slots[first] = value);
        }
    });
    copy
}

pub fn run(level: Level, threads: usize, operands: &Operands, out: &mut [f32]) {
    if !operands.conv.is_depthwise() {
        let (filters, data) = (
            operands.conv.filters,
            &repeated(threads, operands.data, operands.conv.group_filters()),
        );
        let conv = Convolution { channels: filters, groups: filters, ..operands.conv };
        return run(level, threads, &Operands { conv, data, ..*operands }, out);
    }
    let (conv, sink) = (&operands.conv, &Floats::new(out.as_mut_ptr(), operands.epilogue));
    for_each_row(threads, conv, |strip, image, place @ [_, first]| {
        let source = rows_of(conv, &operands.data[strip.channels.start..], image);
        // SAFETY: this strip of this row belongs to this task alone.
        unsafe {
            row(level, operands, strip, place, &source, sink);
            sink.finish(first..first + conv.width.output(), strip.channels.clone());
        }
    });
}

/// The sums are `f32`, whatever the data and the sink are.
///
/// # Safety
/// The sink must have room for all results.
pub unsafe fn multiply(
    level: Level,
    conv: &Convolution,
    data: &[impl Element],
    weights: &[f32],
    sink: &(impl Sink + Sync),
) {
    for_each_row(conv.threads(), conv, |strip, image, place| {
        let (source, weights) =
            (rows_of(conv, &data[strip.channels.start..], image), (strip, weights));
        // SAFETY: this strip of this row belongs to this task alone.
        vectorized!(level, s => unsafe { blocks::row(s, conv, weights, place, source, sink) })
    });
}

/// Some channels of row `place[0]` of an image, stored from pixel `place[1]` of the sink on. `source`
/// gives the first of those channels in a row of the data.
///
/// # Safety
/// The rows of `source` must be whole, and this one the caller's to write.
pub unsafe fn row(
    level: Level,
    operands: &Operands,
    strip: &Strip,
    place: [usize; 2],
    source: &dyn Fn(usize) -> *const f32,
    sink: &Floats,
) {
    let packed = operands.weights.packed.as_deref().expect("depthwise weights are always packed");
    let (weights, out) = ((strip, packed), sink.out.wrapping_add(place[1] * operands.conv.filters));
    // SAFETY: the caller's promise.
    vectorized!(level, s => unsafe {
        match sweep::suits(s, operands, strip) {
            true => sweep::row(s, operands, weights, place[0], source, out),
            false => blocks::row(s, &operands.conv, weights, place, source, sink),
        }
    })
}
