//! Convolutions in which each channel has filters of its own.

mod blocks;
mod sweep;

use remx_sdk::simd::{Level, Simd, vectorized};

use super::epilogue::Floats;
use super::product::Sink;
use super::{Convolution, Filters, Operands};
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};
use crate::widening::Element;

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

/// Calls `body` with the image and the number of each row of the output.
fn for_each_row(threads: usize, conv: &Convolution, body: impl Fn([usize; 2]) + Sync) {
    let rows = conv.height.output();
    let blocks = Blocks::about(conv.batch * rows, 8 * threads, 1);
    tasks::run(threads, blocks.count(), |task| {
        blocks.get(task).for_each(|row| body([row / rows, row % rows]))
    });
}

/// Where each row of one image starts.
fn rows_of<E>(conv: &Convolution, data: &[E], image: usize) -> impl Fn(usize) -> *const E {
    let (top, row_len) = (image * conv.height.input, conv.width.input * conv.channels);
    move |row| data[(top + row) * row_len..][..row_len].as_ptr()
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
    let sink = &Floats::new(out.as_mut_ptr(), operands.epilogue);
    for_each_row(threads, &operands.conv, |place| {
        let source = rows_of(&operands.conv, operands.data, place[0]);
        // SAFETY: this row belongs to this task alone.
        vectorized!(level, s => unsafe { row::<_, true>(s, operands, place, source, sink) })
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
    for_each_row(conv.threads(), conv, |place| {
        let source = rows_of(conv, data, place[0]);
        // SAFETY: this row belongs to this task alone.
        vectorized!(level, s => unsafe { blocks::row(s, conv, weights, place, source, sink) })
    });
}

/// Row `place[1]` of image `place[0]`, whose rows `source` gives. With `FETCHES`, the later ones
/// follow each in memory.
///
/// # Safety
/// The rows of `source` must be whole, and this one the caller's to write.
#[inline(always)]
pub unsafe fn row<S: Simd, const FETCHES: bool>(
    s: S,
    operands: &Operands,
    place: [usize; 2],
    source: impl Fn(usize) -> *const f32,
    sink: &Floats,
) {
    let weights = operands.weights.packed.as_deref().expect("depthwise weights are always packed");
    // SAFETY: the caller's promise.
    unsafe {
        match sweep::suits(s, &operands.conv) {
            true => sweep::row::<_, FETCHES>(s, operands, weights, place, source, sink.out),
            false => blocks::row(s, &operands.conv, weights, place, source, sink),
        }
    }
}
