//! Batch normalization of `[outer][channel][inner]` data, and its gradient.
//!
//! Both sum over each channel, and then map each element with what they make of those sums.

mod pixels;
mod runs;
#[cfg(test)]
mod tests;

use self::runs::Channel;
use crate::simd::Level;
use crate::tasks::{self, Shared};

/// The two numbers that a pass needs of each channel.
#[derive(Clone, Copy)]
pub enum Sums<'a> {
    None,
    /// The mean and the biased variance.
    Moments(&'a [f32]),
    /// The sums of `head` and of `head * (data - mean)`.
    Gradient {
        head: &'a [f32],
        data: &'a [f32],
        means: &'a [f32],
    },
}

/// `other * other_scale + (x - mean) * scale + shift`, where a pass without `other` leaves that out.
#[derive(Clone, Copy)]
pub struct Affine {
    pub other_scale: f32,
    pub mean: f32,
    pub scale: f32,
    pub shift: f32,
}

/// The operands of an [`Affine`], and where its results go.
pub struct Map<'a> {
    pub x: &'a [f32],
    pub other: Option<&'a [f32]>,
    /// The least and the largest result, which only NHWC data may have. NaN stays NaN.
    pub limits: [f32; 2],
    pub out: &'a mut [f32],
}

/// From a channel's number and sums, `derive` makes its [`Affine`] and two numbers, which are returned.
pub fn run(
    level: Level,
    dims @ [_, channels, inner]: [usize; 3],
    sums: Sums,
    derive: impl Fn(usize, [f64; 2]) -> (Affine, [f32; 2]) + Sync,
    map: Option<Map>,
) -> Vec<[f32; 2]> {
    if inner == 1 {
        let sums = pixels::sums(level, channels, sums).into_iter().enumerate();
        let (affines, results): (Vec<_>, _) = sums.map(|(index, sums)| derive(index, sums)).unzip();
        map.into_iter().for_each(|map| pixels::apply(level, &affines, map));
        return results;
    }
    let map = map.map(|Map { x, other, limits, out }| {
        assert!(limits == [f32::NEG_INFINITY, f32::INFINITY]);
        (x, other, Shared::new(out))
    });
    // A task takes a channel through both passes, so the second finds it in the cache.
    tasks::map(tasks::threads_for(dims.iter().product()), channels, |index| {
        let channel = Channel { level, dims, index };
        let sums = match sums {
            Sums::None => [0.0; 2],
            Sums::Moments(data) => channel.moments(data),
            Sums::Gradient { head, data, means } => channel.gradient_sums(head, data, means[index]),
        };
        let (affine, results) = derive(index, sums);
        if let Some((x, other, out)) = &map {
            // SAFETY: each channel is one task.
            unsafe { channel.transform(*other, x, affine, out) };
        }
        results
    })
}

/// The sum of each channel, which is the gradient of a bias.
pub fn channel_sums(level: Level, dims: [usize; 3], values: &[f32], out: &mut [f32]) {
    let sums = Sums::Gradient { head: values, data: values, means: &vec![0.0; dims[1]] };
    let unused = Affine { other_scale: 0.0, mean: 0.0, scale: 0.0, shift: 0.0 };
    let totals = run(level, dims, sums, |_, [total, _]| (unused, [total as f32; 2]), None);
    out.iter_mut().zip(totals).for_each(|(out, [total, _])| *out = total);
}
