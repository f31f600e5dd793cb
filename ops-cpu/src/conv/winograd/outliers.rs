//! Computes the outputs that Winograd's method spoils again, each from its own window.

use super::TAPS;
use super::magnitudes::Source;
use super::screen::Outlier;
use crate::matrix::{Gemm, Matrix, gemm};
use crate::scratch::Scratch;
use crate::simd::Level;
use crate::tasks::{self, Blocks};

/// The windows that are multiplied together have about this many values.
const BATCH_VALUES: usize = 1 << 18;
/// The pixels that one task stores.
const TASK_PIXELS: usize = 32;

/// Gives `store` the place and the sums of each outlier. `weight` is `[filter][channel][tap]`.
pub fn recompute(
    level: Level,
    source: Source,
    weight: &[f32],
    mut outliers: Vec<Outlier>,
    store: impl Fn([usize; 3], &[f32]) + Sync,
) {
    if outliers.is_empty() {
        return;
    }
    // The order in which they were found follows the threads, and the rounding must not.
    outliers.sort_unstable_by_key(|outlier| (outlier.is_blank, outlier.place));
    let (others, blanks) = outliers.split_at(outliers.partition_point(|outlier| !outlier.is_blank));
    let window = source.shape.channels * TAPS;
    let filters = weight.len() / window;
    let store_all = |outliers: &[Outlier], sums: &[f32], step: usize| {
        let blocks = Blocks::of(outliers.len(), TASK_PIXELS);
        tasks::run(tasks::threads_for(outliers.len() * filters), blocks.count(), |block| {
            for index in blocks.get(block) {
                store(outliers[index].place, &sums[index * step..][..filters]);
            }
        });
    };
    store_all(blanks, &vec![0.0; filters], 0);

    let b = Matrix::row_major(weight, [filters, window], window).transposed();
    for batch in others.chunks((BATCH_VALUES / window).max(filters)) {
        let [mut windows, mut sums] = [window, filters].map(|len| Scratch::new(batch.len() * len));
        let threads = tasks::threads_for(windows.len());
        tasks::for_each_chunk(threads, &mut windows, window, |index, values| {
            gather(source, batch[index].place, values)
        });
        let a = Matrix::row_major(&windows, [batch.len(), window], window);
        gemm(level, &Gemm { a, b, alpha: 1.0, beta: 0.0, bias: None }, &mut sums, filters);
        store_all(batch, &sums, filters);
    }
}

/// Copies the window of one output, as `[channel][tap]`.
fn gather(source: Source, [image, row, column]: [usize; 3], window: &mut [f32]) {
    let (shape, [height, width]) = (source.shape, source.shape.size);
    let [pixel_step, channel_step] =
        if source.has_channels_last { [shape.channels, 1] } else { [1, height * width] };
    let offsets: [Option<usize>; TAPS] = std::array::from_fn(|tap| {
        let y = (row + tap / 3).checked_sub(shape.pad[0]).filter(|&y| y < height)?;
        let x = (column + tap % 3).checked_sub(shape.pad[1]).filter(|&x| x < width)?;
        Some((y * width + x) * pixel_step)
    });
    let values = &source.values[image * shape.channels * height * width..];
    for (channel, taps) in window.as_chunks_mut::<TAPS>().0.iter_mut().enumerate() {
        *taps = offsets.map(|offset| offset.map_or(0.0, |at| values[channel * channel_step + at]));
    }
}
