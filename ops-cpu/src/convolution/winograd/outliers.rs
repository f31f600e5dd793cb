//! Computes the outputs that Winograd's method spoils again, each from its own window.

use remx_sdk::simd::Level;

use super::screen::Outlier;
use super::{Images, TAPS};
use crate::convolution::Operands;
use crate::matrix::{Gemm, Matrix, gemm};
use crate::scratch::Scratch;
use crate::tasks::{self, Blocks};

/// The windows that are multiplied together have about this many values.
const BATCH_VALUES: usize = 1 << 18;
/// A product with fewer rows is rounded differently, so a result would depend on the other outliers.
const LEAST_ROWS: usize = 5;
/// The pixels that one task stores.
const TASK_PIXELS: usize = 32;

/// Gives `store` the place and the sums of each outlier.
pub fn recompute(
    level: Level,
    operands: &Operands,
    mut outliers: Vec<Outlier>,
    store: impl Fn([usize; 3], &[f32]) + Sync,
) {
    if outliers.is_empty() {
        return;
    }
    outliers.sort_unstable_by_key(|outlier| (outlier.is_blank, outlier.place));
    let (others, blanks) = outliers.split_at(outliers.partition_point(|outlier| !outlier.is_blank));
    let Operands { conv, data, filters: given, weights, .. } = operands;
    let (window, filters) = (conv.channels * TAPS, conv.filters);
    let store_all = |outliers: &[Outlier], sums: &[f32], step: usize| {
        let blocks = Blocks::of(outliers.len(), TASK_PIXELS);
        tasks::run(tasks::threads_for(outliers.len() * filters), blocks.count(), |block| {
            for index in blocks.get(block) {
                store(outliers[index].place, &sums[index * step..][..filters]);
            }
        });
    };
    store_all(blanks, &vec![0.0; filters], 0);

    if others.is_empty() {
        return;
    }
    let weight = match given.is_mirrored {
        true => weights.plain.get_or_init(|| mirror(given.values, filters)),
        false => given.values,
    };
    let b = Matrix::row_major(weight, [filters, window], window).transposed();
    for batch in others.chunks((BATCH_VALUES / window).max(filters)) {
        let rows = batch.len().max(LEAST_ROWS);
        let [mut windows, mut sums] = [window, filters].map(|len| Scratch::new(rows * len));
        let threads = tasks::threads_for(windows.len());
        tasks::for_each_chunk(threads, &mut windows, window, |index, values| {
            gather(Images::data(conv, data), batch[index % batch.len()].place, values)
        });
        let a = Matrix::row_major(&windows, [rows, window], window);
        gemm(level, &Gemm { a, b, alpha: 1.0, beta: 0.0, bias: None }, &mut sums, filters);
        store_all(batch, &sums, filters);
    }
}

/// From `[channel][filter][tap]` to `[filter][channel][tap]`, with the taps in reverse order.
fn mirror(given: &[f32], filters: usize) -> Scratch {
    let mut plain = Scratch::new(given.len());
    for (filter, kernels) in plain.chunks_mut(given.len() / filters).enumerate() {
        let own = given.as_chunks::<TAPS>().0[filter..].iter().step_by(filters);
        for (kernel, own) in kernels.as_chunks_mut().0.iter_mut().zip(own) {
            *kernel = *own;
            kernel.reverse();
        }
    }
    plain
}

/// Copies the window of one output, as `[channel][tap]`.
fn gather(data: Images, [image, row, column]: [usize; 3], window: &mut [f32]) {
    let starts: [_; TAPS] =
        std::array::from_fn(|tap| data.start(image, row + tap / 3, column + tap % 3));
    for (channel, taps) in window.as_chunks_mut::<TAPS>().0.iter_mut().enumerate() {
        *taps = starts.map(|start| start.map_or(0.0, |start| data.values[start + channel]));
    }
}
