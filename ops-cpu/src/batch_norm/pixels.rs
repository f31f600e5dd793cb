//! The passes over NHWC data. A row is a few pixels, so that few channels still fill vectors.

use remx_sdk::simd::{Level, vectorized};

use super::{Affine, LOOKAHEAD, Map, Sums, map};
use crate::scratch::LINE;
use crate::tasks::{self, Blocks};

/// The most rows that are summed in `f32` before the sums move to `f64`.
const PIECE_ROWS: usize = 128;
/// A row has at least about this many values.
const ROW_VALUES: usize = 128;
/// The most shares, with sums of their own. It does not follow the threads, so the result does not.
const SHARES: usize = 16;

fn row_len(channels: usize) -> usize {
    let lines = num_integer::lcm(channels, LINE);
    ROW_VALUES.next_multiple_of(if lines <= 4 * ROW_VALUES { lines } else { channels })
}

/// Each channel's value for each column of a row.
fn repeated(values: impl ExactSizeIterator<Item = f32>) -> Vec<f32> {
    let times = row_len(values.len()) / values.len();
    values.collect::<Vec<_>>().repeat(times)
}

pub fn sums(level: Level, channels: usize, sums: Sums) -> Vec<[f64; 2]> {
    let (head, data, centres) = match sums {
        Sums::None => return vec![[0.0; 2]; channels],
        // In `f64` any of the values is near enough to the mean.
        Sums::Moments(data) => (None, data, &data[..channels]),
        Sums::Gradient { head, data, means } => (Some(head), data, means),
    };
    let (centres, len) = (repeated(centres.iter().copied()), row_len(channels));
    let shares = Blocks::about(data.len(), SHARES, PIECE_ROWS / 4 * len);
    let parts = tasks::map(tasks::threads_for(data.len() / 2), shares.count(), |share| {
        let (share, mut totals) = (shares.get(share), vec![[0.0; 2]; len]);
        for start in share.clone().step_by(PIECE_ROWS * len) {
            let piece = start..share.end.min(start + PIECE_ROWS * len);
            add_piece(
                level,
                head.map(|head| &head[piece.clone()]),
                &data[piece],
                &centres,
                &mut totals,
            );
        }
        totals
    });
    let mut totals = vec![[0.0; 2]; channels];
    for pixel in parts.iter().flat_map(|part| part.chunks(channels)) {
        totals
            .as_flattened_mut()
            .iter_mut()
            .zip(pixel.as_flattened())
            .for_each(|(total, x)| *total += x);
    }
    let count = (data.len() / channels) as f64;
    for (totals, centre) in totals.iter_mut().zip(centres).filter(|_| head.is_none()) {
        let [offset, square] = totals.map(|total| total / count);
        let variance = square - offset * offset;
        *totals = [f64::from(centre) + offset, if variance < 0.0 { 0.0 } else { variance }];
    }
    totals
}

/// Adds each column's sums of `w` and of `w * (x - centre)`, where `w` is `head` or else `x - centre`.
fn add_piece(
    level: Level,
    head: Option<&[f32]>,
    data: &[f32],
    centres: &[f32],
    totals: &mut [[f64; 2]],
) {
    let len = centres.len();
    // Squares are taken about the piece's first row, which is part of its spread.
    let own = if head.is_some() { centres } else { &data[..len.min(data.len())] };
    let (mut plain, mut dots) = (vec![0f32; len], vec![0f32; len]);
    vectorized!(level, _s => for (index, row) in data.chunks(len).enumerate() {
        let columns = plain.iter_mut().zip(&mut dots).zip(row.iter().zip(own));
        match head {
            Some(head) => for (((plain, dot), (x, centre)), w) in columns.zip(&head[index * len..]) {
                (*plain, *dot) = (*plain + w, *dot + w * (x - centre));
            },
            None => for ((plain, dot), (x, centre)) in columns {
                (*plain, *dot) = (*plain + (x - centre), *dot + (x - centre) * (x - centre));
            },
        }
    });
    let (rows, rest) = (data.len() / len, data.len() % len);
    for (column, totals) in totals.iter_mut().enumerate().take(own.len()) {
        let (mut sum, mut dot) = (f64::from(plain[column]), f64::from(dots[column]));
        if head.is_none() {
            let step = f64::from(own[column]) - f64::from(centres[column]);
            let shift = step * (rows + usize::from(column < rest)) as f64;
            (sum, dot) = (sum + shift, dot + step * (2.0 * sum + shift));
        }
        *totals = [totals[0] + sum, totals[1] + dot];
    }
}

pub fn apply(level: Level, affines: &[Affine], Map { x, other, limits, out }: Map) {
    let column = |of: fn(&Affine) -> f32| repeated(affines.iter().map(of));
    let (means, scales, shifts) = (column(|a| a.mean), column(|a| a.scale), column(|a| a.shift));
    let (other_scales, threads) = (column(|a| a.other_scale), tasks::threads_for(out.len() / 2));
    let size = Blocks::about(out.len(), 8 * threads, means.len()).size;
    tasks::for_each_chunk(threads, out, size, |task, out| {
        let starts = (task * size..).step_by(means.len());
        let columns = [&means, &scales, &shifts, &other_scales].map(|all| all.as_ptr());
        vectorized!(level, s => for (start, out) in starts.zip(out.chunks_mut(means.len())) {
            let row = Map { x: &x[start..], other: other.map(|other| &other[start..]), limits, out };
            // SAFETY: the row is no longer than the columns.
            map(s, row, LOOKAHEAD, #[inline(always)] |at, count| unsafe {
                let mut factors = [s.splat(0.0); 4];
                for (factor, column) in factors.iter_mut().zip(&columns) {
                    *factor = s.read_some(column.add(at), count);
                }
                factors
            });
        });
    });
}
