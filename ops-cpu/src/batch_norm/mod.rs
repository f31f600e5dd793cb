//! Batch normalization of `[outer][channel][inner]` data, and its gradient.
//!
//! Both sum over each channel, and then map each element with what they make of those sums.

mod pixels;
mod runs;
#[cfg(test)]
mod tests;

use remx_sdk::simd::{Level, Simd, Vector, hint};

use self::runs::Channel;
use crate::scratch::LINE;
use crate::tasks::{self, Shared};

pub const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
/// How far ahead memory is requested, in values. A channel's runs are too short for the hardware.
const LOOKAHEAD: usize = 512;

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
        assert!(limits == UNLIMITED);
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

/// Fills `out`, and requests the memory that is so far `ahead`. For a place and a number of lanes,
/// `factors` gives the mean, the scale, the shift and the scale of `other`.
#[inline(always)]
fn map<S: Simd>(
    s: S,
    Map { x, other, limits, out }: Map,
    ahead: usize,
    factors: impl Fn(usize, usize) -> [S::Vector; 4],
) {
    let (len, out, low, high) =
        (out.len(), out.as_mut_ptr(), s.splat(limits[0]), s.splat(limits[1]));
    let (x, others) = (x[..len].as_ptr(), other.unwrap_or(x)[..len].as_ptr());
    // An argument is where a closure may have an attribute.
    let vector = std::convert::identity(
        #[inline(always)]
        |at: usize, count: usize| {
            let [mean, scale, shift, other_scale] = factors(at, count);
            // SAFETY: all three have `len` values.
            unsafe {
                let mut value = (s.read_some(x.add(at), count) - mean).mul_add(scale, shift);
                if other.is_some() {
                    value = s.read_some(others.add(at), count).mul_add(other_scale, value);
                }
                s.write_some(high.min_or(low.max_or(value)), out.add(at), count);
            }
        },
    );
    for line in (0..len / LINE).map(|line| line * LINE) {
        for values in [x, others, out] {
            hint(values.wrapping_add(line + ahead));
        }
        for lane in 0..LINE / S::LANES {
            vector(line + lane * S::LANES, S::LANES);
        }
    }
    for at in (len / LINE * LINE..len).step_by(S::LANES) {
        vector(at, S::LANES.min(len - at));
    }
}

/// The sum of each channel, which is the gradient of a bias.
pub fn channel_sums(level: Level, dims: [usize; 3], values: &[f32], out: &mut [f32]) {
    let sums = Sums::Gradient { head: values, data: values, means: &vec![0.0; dims[1]] };
    let unused = Affine { other_scale: 0.0, mean: 0.0, scale: 0.0, shift: 0.0 };
    let totals = run(level, dims, sums, |_, [total, _]| (unused, [total as f32; 2]), None);
    out.iter_mut().zip(totals).for_each(|(out, [total, _])| *out = total);
}
