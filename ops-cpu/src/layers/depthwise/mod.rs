//! Convolutions in which each channel has filters of its own.

mod blocks;
mod sweep;

pub use self::blocks::Element;
use super::Layer;
use super::finish::Floats;
use super::tile::Sink;
use crate::conv::Convolution;
use crate::matrix::Matrix;
use crate::scratch::Scratch;
use crate::simd::{Level, Simd, vectorized};
use crate::tasks::{self, Blocks};

/// As `[tap][channel]`.
pub fn pack(level: Level, conv: &Convolution, weight: &[f32]) -> Scratch {
    let mut packed = Scratch::lasting(weight.len());
    let taps = Matrix::row_major(weight, [conv.filters, conv.taps()], conv.taps()).transposed();
    taps.pack(level, &mut packed, conv.filters);
    packed
}

/// Calls `body` with the image and the number of each row of the output.
fn for_each_row(conv: &Convolution, body: impl Fn([usize; 2]) + Sync) {
    let threads =
        tasks::threads_for(conv.batch * conv.output_plane() * conv.channels * conv.taps() / 8);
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
fn repeated(data: &[f32], times: usize) -> Scratch {
    let (mut copy, threads) =
        (Scratch::new(data.len() * times), tasks::threads_for(data.len() * times));
    let size = data.len().div_ceil(threads);
    tasks::for_each_chunk(threads, &mut copy, size * times, |task, copy| {
        for first in 0..times {
            let slots = copy.chunks_exact_mut(times).zip(&data[task * size..]);
            slots.for_each(|(slots, &value)| slots[first] = value);
        }
    });
    copy
}

pub fn run(level: Level, layer: &Layer, out: &mut [f32]) {
    if !layer.conv.is_depthwise() {
        let (filters, data) =
            (layer.conv.filters, &repeated(layer.data, layer.conv.group_filters()));
        let conv = Convolution { channels: filters, groups: filters, ..layer.conv };
        return run(level, &Layer { conv, data, ..*layer }, out);
    }
    let sink = &Floats { out: out.as_mut_ptr(), finish: &layer.finish };
    for_each_row(&layer.conv, |place| {
        let source = rows_of(&layer.conv, layer.data, place[0]);
        // SAFETY: this row belongs to this task alone.
        vectorized!(level, s => unsafe { row::<_, true>(s, layer, place, source, sink) })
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
    for_each_row(conv, |place| {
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
    layer: &Layer,
    place: [usize; 2],
    source: impl Fn(usize) -> *const f32,
    sink: &Floats,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match sweep::suits(s, &layer.conv) {
            true => sweep::row::<_, FETCHES>(s, layer, place, source, sink.out),
            false => blocks::row(s, &layer.conv, layer.weights, place, source, sink),
        }
    }
}
