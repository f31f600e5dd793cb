//! The passes over NHWC data. A row is a few pixels, so that few channels still fill vectors.

use remx_sdk::simd::{Level, vectorized};

use super::{Affine, LOOKAHEAD, Map, Sums, map};
use crate::scratch::LINE;
use crate::tasks::{self, Blocks, Shared, unravel};

/// The most rows that are summed in `f32` before the sums move to `f64`.
const PIECE_ROWS: usize = 128;
/// A row has at least about this many values.
const ROW_VALUES: usize = 128;
/// The values are cut into shares of about this many, with sums of their own, within bounds on their
/// number. That does not follow the threads, so the result does not.
const SHARE_VALUES: usize = 16 << 10;
const SHARES: [usize; 2] = [16, 128];
/// So many results are still in the first-level cache when a formula reads them.
const CACHED_VALUES: usize = 2048;

fn row_len(channels: usize) -> usize {
    let lines = num_integer::lcm(channels, LINE);
    ROW_VALUES.next_multiple_of(if lines <= 4 * ROW_VALUES { lines } else { channels })
}

/// For each channel of each of so many images.
pub fn sums(level: Level, [images, channels]: [usize; 2], sums: Sums) -> Vec<[f64; 2]> {
    let (head, data, means) = match sums {
        Sums::None => return vec![[0.0; 2]; images * channels],
        Sums::Moments(data) => (None, data, None),
        Sums::Gradient { head, data, means } => (Some(head), data, Some(means)),
    };
    let (image_len, len) = (data.len() / images, row_len(channels));
    // In `f64` any of the values is near enough to the mean.
    let centres = |image: usize| {
        &means.map_or(&data[image * image_len..], |all| &all[image * channels..])[..channels]
    };
    let count = (data.len() / SHARE_VALUES).clamp(SHARES[0], SHARES[1]).div_ceil(images);
    let shares = Blocks::about(image_len, count, PIECE_ROWS / 4 * len);
    let parts = tasks::map(tasks::threads_for(data.len()), images * shares.count(), |task| {
        let [image, share] = unravel(task, [images, shares.count()]);
        let (share, mut totals) = (shares.get(share), vec![[0.0; 2]; len]);
        let (centres, first) = (centres(image).repeat(len / channels), image * image_len);
        for start in share.clone().step_by(PIECE_ROWS * len) {
            let piece = first + start..first + share.end.min(start + PIECE_ROWS * len);
            let head = head.map(|head| &head[piece.clone()]);
            add_piece(level, head, &data[piece], &centres, &mut totals);
        }
        let (own, others) = totals.split_at_mut(channels);
        others.chunks(channels).for_each(|pixel| add(own, pixel));
        totals
    });
    let mut all = vec![[0.0; 2]; images * channels];
    for (image, totals) in all.chunks_mut(channels).enumerate() {
        parts[image * shares.count()..][..shares.count()].iter().for_each(|part| add(totals, part));
        for (totals, &centre) in totals.iter_mut().zip(centres(image)).filter(|_| head.is_none()) {
            let [offset, square] = totals.map(|total| total / (image_len / channels) as f64);
            let variance = square - offset * offset;
            *totals = [f64::from(centre) + offset, if variance < 0.0 { 0.0 } else { variance }];
        }
    }
    all
}

fn add(totals: &mut [[f64; 2]], parts: &[[f64; 2]]) {
    let pairs = totals.as_flattened_mut().iter_mut().zip(parts.as_flattened());
    pairs.for_each(|(total, part)| *total += part);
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

/// There is an affine for each channel of each image.
pub fn apply(level: Level, channels: usize, affines: &[Affine], operands: Map) {
    let Map { x, other, limits, formula, out } = operands;
    let (images, len) = (affines.len() / channels, row_len(channels));
    let column = |of: fn(&Affine) -> f32| {
        let mut all = Vec::with_capacity(images * len);
        for image in affines.chunks(channels) {
            (0..len / channels).for_each(|_| all.extend(image.iter().map(of)));
        }
        all
    };
    let columns =
        [column(|a| a.mean), column(|a| a.scale), column(|a| a.shift), column(|a| a.other_scale)];
    let (threads, image_len) = (tasks::threads_for(out.len()), out.len() / images);
    let blocks = Blocks::about(image_len, (8 * threads).div_ceil(images), len);
    let out = Shared::new(out);
    tasks::run(threads, images * blocks.count(), |task| {
        let [image, block] = unravel(task, [images, blocks.count()]);
        let block = blocks.get(block);
        let columns = columns.each_ref().map(|all| all[image * len..][..len].as_ptr());
        for piece in Blocks::of(block.len(), CACHED_VALUES.next_multiple_of(len)).iter() {
            let first = image * image_len + block.start + piece.start;
            // SAFETY: each block of each image is one task.
            let out = unsafe { out.part(first, piece.len()) };
            vectorized!(level, s => for (start, out) in (first..).step_by(len).zip(out.chunks_mut(len)) {
                let other = other.map(|other| &other[start..]);
                let row = Map { x: &x[start..], other, limits, formula: None, out };
                // SAFETY: the row is no longer than the columns.
                map(s, row, LOOKAHEAD, #[inline(always)] |at, count| unsafe {
                    let mut factors = [s.splat(0.0); 4];
                    for (factor, column) in factors.iter_mut().zip(&columns) {
                        *factor = s.read_some(column.add(at), count);
                    }
                    factors
                });
            });
            if let Some(formula) = formula {
                let pixels = first / channels..(first + piece.len()) / channels;
                // SAFETY: as above.
                unsafe { formula.apply((out.as_mut_ptr(), channels), pixels, 0..channels) };
            }
        }
    });
}
