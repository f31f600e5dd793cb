//! Gamma and Poisson samples. Each step rounds as in MXNet's `sampler.h`: one other verdict of a
//! rejection test would change all later samples.

use remx_sdk::Twister;
use remx_sdk::prelude::*;

/// Marsaglia and Tsang (2000) propose `d * (1 + c * normal) ** 3`. A shape below 1 is raised by 1,
/// and the sample then multiplied by `uniform ** (1 / shape)`.
pub struct GammaProposal<T> {
    d: T,
    c: T,
}

impl<T: Float> GammaProposal<T> {
    pub fn new(shape: f64) -> Self {
        let d = T::of(shape + if shape < 1.0 { 2.0 / 3.0 } else { -1.0 / 3.0 });
        Self { d, c: T::of((9.0 * d.as_f64()).sqrt()).recip() }
    }

    /// The sample, unless it is rejected. `uniform` is called only for a positive one.
    pub fn accept(&self, normal: T, uniform: impl FnOnce() -> f64) -> Option<T> {
        let root = T::one() + self.c * normal;
        let cube = (root > T::zero()).then_some(root * root * root)?;
        let [d, normal, v] = [self.d, normal, cube].map(T::as_f64);
        // The bound is NaN if the shape overflows, and then every proposal would do.
        let is_rejected = uniform().ln() >= 0.5 * normal * normal + d * (1.0 - v + v.ln());
        (!is_rejected).then_some(self.d * cube)
    }
}

/// With a shape of 0 the limit, 0.
pub fn gamma<T: Float>(twister: &mut Twister, shape: f64, scale: f64) -> T {
    let proposal = GammaProposal::<T>::new(shape);
    let attempt = || proposal.accept(twister.normal(), || 1.0 - twister.unit::<T>().as_f64());
    let sample = std::iter::repeat_with(attempt).flatten().next().expect("it never ends");
    let sample = sample * T::of(scale);
    if shape >= 1.0 {
        return sample;
    }
    T::of(sample.as_f64() * twister.unit::<T>().as_f64().powf(T::of(shape.recip()).as_f64()))
}

/// Beyond this rate, float32's rounding spoils MXNet's probabilities by more than a tenth.
const LARGEST_SINGLE_RATE: f64 = 1e5;
/// Beyond this one float64's begins to matter, and the distribution is normal.
const LARGEST_DOUBLE_RATE: f64 = 1e11;

pub fn poisson(twister: &mut Twister, rate: f64) -> f64 {
    match rate {
        _ if (rate as f32) < 12.0 => {
            let (limit, mut product) = ((-rate as f32).exp(), 1.0);
            let goes_on = |_: &u32| {
                product *= twister.unit::<f32>();
                product > limit
            };
            (0..).take_while(goes_on).count() as f64
        }
        ..=LARGEST_SINGLE_RATE => under_cauchy(twister, rate as f32, ln_gamma).into(),
        ..=LARGEST_DOUBLE_RATE => under_cauchy(twister, rate, libm::lgamma),
        _ if rate.is_finite() => (rate + rate.sqrt() * twister.normal::<f64>()).round(),
        _ => rate,
    }
}

/// glibc's, whose last bits are those that MXNet gets.
#[cfg(target_os = "linux")]
fn ln_gamma(x: f32) -> f32 {
    unsafe extern "C" {
        safe fn lgammaf_r(x: f32, sign: &mut std::ffi::c_int) -> f32;
    }
    lgammaf_r(x, &mut 0)
}

#[cfg(not(target_os = "linux"))]
use libm::lgammaf as ln_gamma;

/// A Poisson sample, by rejection from a Cauchy distribution around the rate.
fn under_cauchy<T: Float>(twister: &mut Twister, rate: T, ln_gamma: fn(T) -> T) -> T {
    // MXNet's is the float32 below pi.
    let half_turn = T::of(std::f32::consts::PI.next_down().into());
    let (width, ln_rate) = (T::of((2.0 * rate.as_f64()).sqrt()), T::of(rate.as_f64().ln()));
    let ln_weight = |count: T| count * ln_rate - ln_gamma(count + T::one());
    let ln_peak = ln_weight(rate);
    loop {
        let slope = (half_turn * twister.unit::<T>()).tan();
        let count = (width * slope + rate).floor();
        if count >= T::zero() {
            let envelope = 0.9 * (1.0 + (slope * slope).as_f64());
            let chance = T::of(envelope * (ln_weight(count) - ln_peak).exp().as_f64());
            if twister.unit::<T>() <= chance {
                return count;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poisson_samples_have_their_mean_and_variance_by_every_method() {
        let twister = &mut Twister::new(1);
        for rate in [0.5, 11.9, 12.0, 9e4, 2e5, 3e9, 9e10, 1e14] {
            let scores: Vec<f64> =
                (0..20_000).map(|_| (poisson(twister, rate) - rate) / rate.sqrt()).collect();
            let moment = |power| scores.iter().map(|x| x.powi(power)).sum::<f64>() / 20_000.0;
            assert!(moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.06, "rate {rate}");
        }
    }

    #[test]
    fn a_shape_that_overflows_does_not_hang() {
        assert_eq!(gamma::<f32>(&mut Twister::new(1), 1e300, 1.0), f32::INFINITY);
    }
}
