//! Group normalization and its gradient. Instance normalization has a group for each channel.

use remx_sdk::simd::Level;

use super::{Affine, Map, Sums, UNLIMITED, pixels, run};
use crate::convolution::Layout;
use crate::formula_epilogue::FormulaEpilogue;

/// Each group of each image is one *line*, with statistics of its own. Each group has a gamma and a beta.
#[derive(Clone, Copy)]
pub struct GroupNorm {
    pub level: Level,
    pub layout: Layout,
    pub images: usize,
    pub channels: usize,
    pub groups: usize,
    pub eps: f32,
}

impl GroupNorm {
    fn lines(&self) -> usize {
        self.images * self.groups
    }

    /// The mean and the inverse of the standard deviation.
    fn statistics(&self, [mean, variance]: [f64; 2]) -> [f32; 2] {
        [mean as f32, (variance + f64::from(self.eps)).sqrt().recip() as f32]
    }

    /// As [`run`], with the lines for channels.
    fn run(
        &self,
        len: usize,
        sums: Sums,
        derive: impl Fn(usize, [f64; 2]) -> (Affine, [f32; 2]) + Sync,
        map: Option<Map>,
    ) -> Vec<[f32; 2]> {
        let (level, lines, each) = (self.level, self.lines(), self.channels / self.groups);
        if self.layout == Layout::Nchw {
            return run(level, [1, lines, len / lines], sums, derive, map);
        }
        let (dims, of_channels) = ([self.images, self.channels], |lines| repeat_each(lines, each));
        let found = match sums {
            Sums::Gradient { head, data, means } => {
                pixels::sums(level, dims, Sums::Gradient { head, data, means: &of_channels(means) })
            }
            _ => pixels::sums(level, dims, sums),
        };
        let of_line = |(line, own): (usize, &[[f64; 2]])| {
            let totals = [0, 1].map(|i| own.iter().map(|pair| pair[i]).sum::<f64>());
            let Sums::Moments(_) = sums else { return derive(line, totals) };
            let mean = totals[0] / each as f64;
            let between: f64 = own.iter().map(|[own, _]| (own - mean).powi(2)).sum();
            derive(line, [mean, (totals[1] + between) / each as f64])
        };
        let (affines, results): (Vec<_>, _) = found.chunks(each).enumerate().map(of_line).unzip();
        if let Some(map) = map {
            pixels::apply(level, self.channels, &repeat_each(&affines, each), map);
        }
        results
    }

    /// Returns each line's statistics. Only NHWC data may have a formula.
    pub fn forward(
        &self,
        [data, gamma, beta]: [&[f32]; 3],
        formula: Option<&FormulaEpilogue>,
        out: &mut [f32],
    ) -> Vec<[f32; 2]> {
        let derive = |line: usize, moments| {
            let (statistics @ [mean, inverse], group) =
                (self.statistics(moments), line % self.groups);
            let (scale, shift) = (inverse * gamma[group], beta[group]);
            (Affine { other_scale: 0.0, mean, scale, shift }, statistics)
        };
        let map = Map { x: data, other: None, limits: UNLIMITED, formula, out };
        self.run(data.len(), Sums::Moments(data), derive, Some(map))
    }

    /// Returns each group's gradients of gamma and beta. Without the statistics it finds them again.
    pub fn gradient(
        &self,
        [head, data, gamma]: [&[f32]; 3],
        statistics: Option<&[[f32; 2]]>,
        out: Option<&mut [f32]>,
    ) -> Vec<[f32; 2]> {
        let find = |_, moments| (Affine::ZERO, self.statistics(moments));
        let statistics = statistics
            .map_or_else(|| self.run(data.len(), Sums::Moments(data), find, None), <[_]>::to_vec);
        let means: Vec<f32> = statistics.iter().map(|[mean, _]| *mean).collect();
        let derive = |line: usize, sums| {
            let count = data.len() / self.lines();
            Affine::of_gradient(statistics[line], gamma[line % self.groups], sums, count)
        };
        let (other, limits) = (Some(head), UNLIMITED);
        let map = out.map(|out| Map { x: data, other, limits, formula: None, out });
        let parts = self.run(data.len(), Sums::Gradient { head, data, means: &means }, derive, map);
        let total = |group: usize, side: usize| {
            let own = parts[group..].iter().step_by(self.groups);
            own.map(|pair| f64::from(pair[side])).sum::<f64>() as f32
        };
        (0..self.groups).map(|group| [total(group, 0), total(group, 1)]).collect()
    }
}

fn repeat_each<T: Copy>(values: &[T], times: usize) -> Vec<T> {
    values.iter().flat_map(|&value| std::iter::repeat_n(value, times)).collect()
}
