//! Sums: accurate and vectorisable ones for kernels, and calls for compositions.

use remx_sdk::prelude::*;

const LANES: usize = 8;
/// Longer runs are added up in `f64`.
const RUN: usize = 512;

/// The sum of `term` over the pairs of elements.
pub fn sum_pairs<T: Float>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> f64 {
    let run = |(a, b): (&[T], &[T])| {
        let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
        let mut lanes = [T::zero(); LANES];
        for (a, b) in a.iter().zip(b) {
            lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
        }
        let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
        lanes.into_iter().chain(rest).map(T::as_f64).sum::<f64>()
    };
    a.chunks(RUN).zip(b.chunks(RUN)).map(run).sum()
}

pub fn sum<T: Float>(values: &[T], term: impl Fn(T) -> T) -> f64 {
    sum_pairs(values, values, |value, _| term(value))
}

/// The runs of one channel in data of the shape `[outer, channels, inner]`.
pub fn channel_runs<T>(
    data: &[T],
    [outer, channels, inner]: [usize; 3],
    channel: usize,
) -> impl Iterator<Item = &[T]> + Clone {
    let outer = if inner == 0 { 0 } else { outer };
    (0..outer).map(move |index| &data[(index * channels + channel) * inner..][..inner])
}

/// The mean and the biased variance of all the runs together.
pub fn moments<'a, T: Float>(runs: impl Iterator<Item = &'a [T]> + Clone) -> (f64, f64) {
    let count = runs.clone().map(<[T]>::len).sum::<usize>() as f64;
    let mean = runs.clone().map(|run| sum(run, |x| x)).sum::<f64>() / count;
    let centre = T::of(mean);
    (mean, runs.map(|run| sum(run, |x| (x - centre) * (x - centre))).sum::<f64>() / count)
}

fn reduce(name: &str, value: Value, axes: Vec<usize>) -> Value {
    if axes.is_empty() {
        return value;
    }
    op(name).attr("axis", axes).attr("keepdims", true).call([value])
}

/// Keeps the axes, with length 1.
pub fn sum_over(value: Value, axes: impl IntoIterator<Item = usize>) -> Value {
    reduce("sum", value, axes.into_iter().collect())
}

/// Keeps the axes, with length 1.
pub fn mean_over(value: Value, axes: impl IntoIterator<Item = usize>) -> Value {
    reduce("mean", value, axes.into_iter().collect())
}

/// The mean and the biased variance, in at least float32. The axes are kept.
pub fn mean_and_variance(data: Value, axes: &[usize]) -> [Value; 2] {
    let mean = mean_over(widened(data), axes.to_vec());
    [mean, mean_over(map([mean, data], |[mean, x]| (x - mean).square()), axes.to_vec())]
}

/// In at least float32, so that squares and sums do not overflow.
pub fn widened(value: Value) -> Value {
    if value.dtype() == DType::F64 { value } else { value.cast(DType::F32) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_float32_sum_does_not_stall() {
        let ones = vec![1.0f32; (1 << 24) + 1001];
        assert_eq!(super::sum(&ones, |x| x), ones.len() as f64);
    }
}
