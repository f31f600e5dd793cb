//! Batch normalization of `[outer][channel][inner]` data, and its gradient.
//!
//! Both sum over each channel, and then map each element with what they make of those sums.

mod groups;
mod pixels;
mod runs;
#[cfg(test)]
mod tests;

use remx_sdk::simd::{Level, Simd, Vector, hint};

pub use self::groups::GroupNorm;
use self::runs::Channel;
use crate::formula_epilogue::FormulaEpilogue;
use crate::scratch::LINE;
use crate::tasks::{self, Blocks, Shared};

pub const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
/// How far ahead memory is requested, in values. A channel's runs are too short for the hardware.
const LOOKAHEAD: usize = 512;
/// Channels with fewer values share a task.
const TASK_VALUES: usize = 8 << 10;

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

impl Affine {
    pub const ZERO: Self = Self { other_scale: 0.0, mean: 0.0, scale: 0.0, shift: 0.0 };

    /// The gradient of `count` values with this mean and inverse standard deviation, where `other` is
    /// the head gradient. Also returns the gradients of gamma and beta.
    pub fn of_gradient(
        [mean, inverse]: [f32; 2],
        gamma: f32,
        [total, dot]: [f64; 2],
        count: usize,
    ) -> (Self, [f32; 2]) {
        let (beta_grad, gamma_grad, other_scale) =
            (total as f32, dot as f32 * inverse, inverse * gamma);
        let share = -other_scale / count as f32;
        let (scale, shift) = (share * gamma_grad * inverse, share * beta_grad);
        (Self { other_scale, mean, scale, shift }, [gamma_grad, beta_grad])
    }
}

/// The operands of an [`Affine`], and where its results go.
pub struct Map<'a> {
    pub x: &'a [f32],
    pub other: Option<&'a [f32]>,
    /// The least and the largest result, which only NHWC data may have. NaN stays NaN.
    pub limits: [f32; 2],
    /// It comes last, and is for NHWC data too.
    pub formula: Option<&'a FormulaEpilogue<'a>>,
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
        let sums = pixels::sums(level, [1, channels], sums).into_iter().enumerate();
        let (affines, results): (Vec<_>, _) = sums.map(|(index, sums)| derive(index, sums)).unzip();
        map.into_iter().for_each(|map| pixels::apply(level, channels, &affines, map));
        return results;
    }
    let map = map.map(|Map { x, other, limits, formula, out }| {
        assert!(limits == UNLIMITED && formula.is_none());
        (x, other, Shared::new(out))
    });
    // A task takes a channel through both passes, so the second finds it in the cache.
    let run_channel = |index: usize| {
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
    };
    let (threads, blocks) = (
        tasks::threads_for(dims.iter().product()),
        Blocks::of(channels, TASK_VALUES / (dims[0] * inner)),
    );
    tasks::map(threads, blocks.count(), |task| Vec::from_iter(blocks.get(task).map(run_channel)))
        .concat()
}

/// Fills `out`, and requests the memory that is so far `ahead`. For a place and a number of lanes,
/// `factors` gives the mean, the scale, the shift and the scale of `other`.
#[inline(always)]
fn map<S: Simd>(
    s: S,
    Map { x, other, limits, out, .. }: Map,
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

/// The sum of each channel of each of so many NHWC images.
pub fn pixel_sums(level: Level, dims: [usize; 2], values: &[f32]) -> impl Iterator<Item = f64> {
    let sums = Sums::Gradient { head: values, data: values, means: &vec![0.0; dims[0] * dims[1]] };
    pixels::sums(level, dims, sums).into_iter().map(|[total, _]| total)
}

/// The sum of each channel, which is the gradient of a bias.
pub fn channel_sums(level: Level, dims: [usize; 3], values: &[f32], out: &mut [f32]) {
    let sums = Sums::Gradient { head: values, data: values, means: &vec![0.0; dims[1]] };
    let totals = run(level, dims, sums, |_, [total, _]| (Affine::ZERO, [total as f32; 2]), None);
    out.iter_mut().zip(totals).for_each(|(out, [total, _])| *out = total);
}
