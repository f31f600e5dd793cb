//! Pooling, with vectors across the channels.

use crate::pooling::{Reduction, Span};
use crate::simd::{Level, Simd, Vector, vectorized};
use crate::tasks::{self, Blocks};

/// `data` is `[batch, height, width, channels]`. `spans` has the windows down and across.
pub fn pool(
    level: Level,
    reduction: Reduction,
    [down, across]: &[Vec<Span>; 2],
    (data, [height, width, channels]): (&[f32], [usize; 3]),
    out: &mut [f32],
) {
    let threads = tasks::threads_for(data.len().max(out.len()) / 2);
    let row_len = across.len() * channels;
    let blocks = Blocks::about(out.len() / row_len, 8 * threads, 1);
    tasks::for_each_chunk(threads, out, blocks.size * row_len, |task, out| {
        vectorized!(level, s => for (row, out) in blocks.get(task).zip(out.chunks_mut(row_len)) {
            let image = &data[row / down.len() * height * width * channels..];
            for (columns, out) in across.iter().zip(out.chunks_mut(channels)) {
                window(s, reduction, [&down[row % down.len()], columns], (image, width), out);
            }
        })
    });
}

#[inline(always)]
fn window<S: Simd>(
    s: S,
    reduction: Reduction,
    [rows, columns]: [&Span; 2],
    (image, width): (&[f32], usize),
    out: &mut [f32],
) {
    let (channels, is_max) = (out.len(), reduction == Reduction::Max);
    if rows.covered.is_empty() || columns.covered.is_empty() {
        return out.fill(if is_max { f32::MIN } else { 0.0 });
    }
    let divisor = s.splat((rows.divisor * columns.divisor) as f32);
    for (lane, out) in (0..).step_by(S::LANES).zip(out.chunks_mut(S::LANES)) {
        let mut total = s.splat(if is_max { f32::NEG_INFINITY } else { 0.0 });
        for y in rows.covered.clone() {
            // A sum for each row keeps the rounding of a large window small.
            let mut part = if is_max { total } else { s.splat(0.0) };
            for x in columns.covered.clone() {
                let value = s.load(&image[(y * width + x) * channels + lane..]);
                part = match is_max {
                    true => Vector::select(value.ne(value), value, value.max_or(part)),
                    false => part + value,
                };
            }
            total = if is_max { part } else { total + part };
        }
        s.store(if is_max { total } else { total / divisor }, out);
    }
}
