//! The windows of a convolution, as the addresses of runs of values.

use std::ops::Range;

use remx_sdk::scratch;

use crate::conv::{Axis, Convolution};
use crate::tasks;

/// Where the windows of some pixels lie.
pub struct Windows {
    pub runs: Vec<*const f32>,
    pub per_pixel: usize,
    /// The values of a run that one group reads.
    pub length: usize,
    /// A run of padding, and then copies of the runs that are partly padding.
    pub padding: Vec<f32>,
}

impl Windows {
    /// The padding has the value `blank`.
    pub fn new(conv: &Convolution, (data, blank): (&[f32], f32), pixels: Range<usize>) -> Self {
        let Convolution { channels, height, width, .. } = *conv;
        // With few channels, the taps of a row make one run.
        let joins = conv.groups == 1 && width.dilation == 1 && channels < 32;
        let (across, joined) = if joins { (1, width.kernel) } else { (width.kernel, 1) };
        let (per_pixel, whole) = (height.kernel * across, joined * channels);
        let copies = if joined > 1 && width.pad > 0 { pixels.len() * per_pixel } else { 0 };
        let mut padding = scratch::reserve((1 + copies) * whole);
        padding.resize(if height.pad + width.pad > 0 { whole } else { 0 }, blank);

        let mut runs = scratch::reserve(pixels.len() * per_pixel);
        let (rows, columns) = (height.output(), width.output());
        let [mut image, mut y, mut x] = tasks::unravel(pixels.start, [conv.batch, rows, columns]);
        // A place before the image wraps around to one far beyond it.
        let place = |axis: &Axis, index: usize, tap: usize| {
            (index * axis.stride + tap * axis.dilation).wrapping_sub(axis.pad)
        };
        let offsets: Vec<usize> = (0..per_pixel)
            .map(|run| {
                (run / across * height.dilation * width.input + run % across * width.dilation)
                    * channels
            })
            .collect();
        let [whole_rows, whole_columns] = [height, width].map(|axis| axis.whole_windows());
        let mut left = pixels.len();
        while left > 0 {
            let mut count = 1;
            if whole_rows.contains(&y) && whole_columns.contains(&x) {
                count = left.min(whole_columns.end - x);
                let row = image * height.input + place(&height, y, 0);
                let first = data[(row * width.input + place(&width, x, 0)) * channels..].as_ptr();
                let corners = (0..count).map(|i| first.wrapping_add(i * width.stride * channels));
                let start = runs.len();
                runs.resize(start + count * per_pixel, first);
                for (tap, &offset) in offsets.iter().enumerate() {
                    let slots = runs[start + tap..].iter_mut().step_by(per_pixel);
                    slots.zip(corners.clone()).for_each(|(run, at)| *run = at.wrapping_add(offset));
                }
            } else {
                for row in (0..height.kernel).map(|tap| place(&height, y, tap)) {
                    let pixel = |column| {
                        &data[((image * height.input + row) * width.input + column) * channels..]
                    };
                    for column in (0..across).map(|tap| place(&width, x, tap)) {
                        runs.push(if row >= height.input || joined == 1 && column >= width.input {
                            padding.as_ptr()
                        } else if column < width.input && column + joined <= width.input {
                            pixel(column).as_ptr()
                        } else {
                            // The capacity suffices, so earlier addresses stay valid.
                            let start = padding.len();
                            for column in (0..joined).map(|tap| column.wrapping_add(tap)) {
                                match column < width.input {
                                    true => padding.extend_from_slice(&pixel(column)[..channels]),
                                    false => padding.resize(padding.len() + channels, blank),
                                }
                            }
                            padding.as_ptr().wrapping_add(start)
                        });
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
        Self { runs, per_pixel, length: whole / conv.groups, padding }
    }
}
