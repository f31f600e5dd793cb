//! The distributions. Each gives four operators: three samplers and a density.

use std::f64::consts::TAU;

use remx_random_spec::{Normal, Uniform};
use remx_sdk::prelude::*;
use remx_sdk::{Offers, Twister};

use crate::density::Density;
use crate::methods::{gamma, poisson};
use crate::samplers::{Like, PerElement, Sampler};

/// A distribution of one or two parameters, implemented on their scalar form. A law of one
/// parameter ignores the second.
pub trait Law: Params + Send + Sync + 'static {
    /// The parameters' names as inputs.
    const INPUTS: &[&str];
    /// A discrete law's density has no gradient with respect to the sample.
    const IS_DISCRETE: bool = false;

    fn values(&self) -> [f64; 2];

    /// Refuses finite parameters that describe no distribution.
    fn check(parameters: [f64; 2]) -> Result<()>;

    /// The same for parameters that come from arrays, where MXNet may take more.
    fn check_element(parameters: [f64; 2]) -> Result<()> {
        Self::check(parameters)
    }

    /// Whether MXNet draws float64 numbers for an output of this type, and not float32 ones.
    fn draws_doubles(dtype: DType) -> bool {
        dtype != DType::F32
    }

    /// `dtype` is the type that the parameters came in.
    fn draw<T: Float>(twister: &mut Twister, parameters: [f64; 2], dtype: DType) -> T;

    /// Many samples of one distribution.
    fn fill<T: Float>(twister: &mut Twister, parameters: [f64; 2], dtype: DType, out: &mut [T]) {
        out.fill_with(|| Self::draw(twister, parameters, dtype));
    }

    /// For a sample within the distribution's range.
    fn log_density(sample: Expr, parameters: [Expr; 2]) -> Expr;
}

fn not_negative(name: &str, value: f64) -> Result<()> {
    ensure!(value >= 0.0, "{name} must not be negative, but is {value}");
    Ok(())
}

fn positive(name: &str, value: f64) -> Result<()> {
    ensure!(value > 0.0, "{name} must be positive, but is {value}");
    Ok(())
}

/// `factor * ln(value)`, which is 0 where both are.
pub fn times_ln(factor: Expr, value: Expr) -> Expr {
    factor * (factor.eq(0) * value.eq(0)).select(1, value).ln()
}

/// An intermediate result, which MXNet computes in the parameters' type.
fn rounded(value: f64, dtype: DType) -> f64 {
    if dtype == DType::F32 && (value as f32).is_finite() { (value as f32).into() } else { value }
}

/// Maps the unit interval to the one from `low` up to, but without, `high`.
pub fn stretch<T: Float>([low, high]: [f64; 2], dtype: DType) -> impl Fn(T) -> T + Copy {
    let below = match T::DTYPE {
        DType::F32 => (high as f32).next_down().into(),
        _ => high.next_down(),
    };
    // In halves the span cannot overflow, and the result is the same.
    let half = if T::of(high - low).is_finite() { 1.0 } else { 0.5 };
    let (span, whole) = (T::of(rounded(high * half - low * half, dtype)), T::of(half.recip()));
    let (start, last) = (T::of(low * half), T::of(below.max(low)));
    // Rounding can reach the bound.
    move |unit| ((start + span * unit) * whole).min(last)
}

impl Law for Uniform {
    const INPUTS: &[&str] = &["low", "high"];

    fn values(&self) -> [f64; 2] {
        [self.low.into(), self.high.into()]
    }

    fn check([low, high]: [f64; 2]) -> Result<()> {
        ensure!(low <= high, "low, {low}, must not be above high, {high}");
        Ok(())
    }

    fn draw<T: Float>(twister: &mut Twister, limits: [f64; 2], dtype: DType) -> T {
        stretch(limits, dtype)(twister.unit())
    }

    fn fill<T: Float>(twister: &mut Twister, limits: [f64; 2], dtype: DType, out: &mut [T]) {
        twister.map_units(out, stretch(limits, dtype));
    }

    fn log_density(_: Expr, [low, high]: [Expr; 2]) -> Expr {
        -(high - low).ln()
    }
}

impl Law for Normal {
    const INPUTS: &[&str] = &["mu", "sigma"];

    fn values(&self) -> [f64; 2] {
        [self.loc.into(), self.scale.into()]
    }

    fn check([_, scale]: [f64; 2]) -> Result<()> {
        not_negative("the scale (sigma)", scale)
    }

    fn draw<T: Float>(twister: &mut Twister, [mean, scale]: [f64; 2], _: DType) -> T {
        twister.normal::<T>() * T::of(scale) + T::of(mean)
    }

    fn fill<T: Float>(twister: &mut Twister, parameters: [f64; 2], _: DType, out: &mut [T]) {
        let [mean, scale] = parameters.map(T::of);
        twister.normal_pairs::<T>(out.len(), |index, [first, _]| out[index] = first * scale + mean);
    }

    fn log_density(sample: Expr, [mean, scale]: [Expr; 2]) -> Expr {
        ((sample - mean) / scale).square() * -0.5 - (scale * TAU.sqrt()).ln()
    }
}

#[derive(Params)]
pub struct Gamma {
    /// The shape.
    #[param(default = 1)]
    alpha: f32,
    /// The scale.
    #[param(default = 1)]
    beta: f32,
}

impl Law for Gamma {
    const INPUTS: &[&str] = &["alpha", "beta"];

    fn values(&self) -> [f64; 2] {
        [self.alpha.into(), self.beta.into()]
    }

    fn check([alpha, beta]: [f64; 2]) -> Result<()> {
        positive("alpha", alpha).and(positive("beta", beta))
    }

    fn check_element([alpha, beta]: [f64; 2]) -> Result<()> {
        not_negative("alpha", alpha).and(not_negative("beta", beta))
    }

    fn draws_doubles(dtype: DType) -> bool {
        dtype == DType::F64
    }

    fn draw<T: Float>(twister: &mut Twister, [alpha, beta]: [f64; 2], _: DType) -> T {
        gamma(twister, alpha, beta)
    }

    /// As in upstream's pdf_op.h, `beta` is here the rate and not the scale.
    fn log_density(sample: Expr, [alpha, rate]: [Expr; 2]) -> Expr {
        alpha * rate.ln() + times_ln(alpha - 1, sample) - rate * sample - alpha.ln_gamma()
    }
}

#[derive(Params)]
pub struct Exponential {
    /// The rate, which is the inverse of the mean.
    #[param(default = 1)]
    lam: f32,
}

impl Law for Exponential {
    const INPUTS: &[&str] = &["lam"];

    fn values(&self) -> [f64; 2] {
        [self.lam.into(); 2]
    }

    fn check([rate, _]: [f64; 2]) -> Result<()> {
        positive("lam", rate)
    }

    fn draw<T: Float>(twister: &mut Twister, [rate, _]: [f64; 2], _: DType) -> T {
        T::of(-(1.0 - twister.unit::<T>().as_f64()).ln() / rate)
    }

    fn log_density(sample: Expr, [rate, _]: [Expr; 2]) -> Expr {
        rate.ln() - rate * sample
    }
}

#[derive(Params)]
struct Poisson {
    /// The mean.
    #[param(default = 1)]
    lam: f32,
}

impl Law for Poisson {
    const INPUTS: &[&str] = &["lam"];
    const IS_DISCRETE: bool = true;

    fn values(&self) -> [f64; 2] {
        [self.lam.into(); 2]
    }

    fn check([rate, _]: [f64; 2]) -> Result<()> {
        not_negative("lam", rate)
    }

    fn draw<T: Float>(twister: &mut Twister, [rate, _]: [f64; 2], _: DType) -> T {
        T::of(poisson(twister, rate))
    }

    fn log_density(sample: Expr, [rate, _]: [Expr; 2]) -> Expr {
        times_ln(sample, rate) - (sample + 1).ln_gamma() - rate
    }
}

/// A Poisson sample whose rate is a gamma sample.
fn mixed_poisson(twister: &mut Twister, shape: f64, scale: f64) -> f64 {
    let rate = gamma::<f32>(twister, shape, scale);
    poisson(twister, rate.into())
}

#[derive(Params)]
struct NegativeBinomial {
    /// The number of successes to wait for. The sample counts the failures.
    #[param(default = 1)]
    k: i32,
    /// The probability of a success.
    #[param(default = 1)]
    p: f32,
}

impl Law for NegativeBinomial {
    const INPUTS: &[&str] = &["k", "p"];
    const IS_DISCRETE: bool = true;

    fn values(&self) -> [f64; 2] {
        [self.k.into(), self.p.into()]
    }

    fn check([k, p]: [f64; 2]) -> Result<()> {
        ensure!(p > 0.0 && p <= 1.0, "p must be above 0 and at most 1, but is {p}");
        not_negative("k", k)
    }

    fn draw<T: Float>(twister: &mut Twister, [k, p]: [f64; 2], _: DType) -> T {
        T::of(mixed_poisson(twister, k, (1.0 - p) / p))
    }

    fn log_density(sample: Expr, [k, p]: [Expr; 2]) -> Expr {
        let ways = (sample + k).ln_gamma() - (sample + 1).ln_gamma() - k.ln_gamma();
        ways + k * p.ln() + times_ln(sample, 1.0 - p)
    }
}

#[derive(Params)]
struct GeneralizedNegativeBinomial {
    /// The mean.
    #[param(default = 1)]
    mu: f32,
    /// The dispersion: the variance is `mu + alpha * mu * mu`.
    #[param(default = 1)]
    alpha: f32,
}

impl Law for GeneralizedNegativeBinomial {
    const INPUTS: &[&str] = &["mu", "alpha"];
    const IS_DISCRETE: bool = true;

    fn values(&self) -> [f64; 2] {
        [self.mu.into(), self.alpha.into()]
    }

    fn check([mu, alpha]: [f64; 2]) -> Result<()> {
        not_negative("mu", mu).and(not_negative("alpha", alpha))
    }

    fn draw<T: Float>(twister: &mut Twister, [mu, alpha]: [f64; 2], dtype: DType) -> T {
        T::of(match rounded(alpha.recip(), dtype) {
            shape if shape > f32::MAX.into() => poisson(twister, mu),
            shape => mixed_poisson(twister, shape, alpha * mu),
        })
    }

    fn log_density(sample: Expr, [mu, alpha]: [Expr; 2]) -> Expr {
        NegativeBinomial::log_density(sample, [alpha.recip(), (mu * alpha + 1).recip()])
    }
}

/// Offers a law's operators. `title` names it in their docs.
fn offer<L: Law>(offers: &mut Offers, name: &str, title: &str, extra_alias: Option<&'static str>) {
    let keep = |text: String| -> &'static str { text.leak() };
    let define = |name: String, doc: String| Definition::new(keep(name)).doc(keep(doc)).inputs([]);
    let doc = format!("Samples of {title} distribution.");
    let aliases = [keep(format!("random_{name}"))].into_iter().chain(extra_alias);
    offers.operator::<Sampler<L>>(define(format!("_random_{name}"), doc).aliases(aliases).random());

    let doc = format!("Samples of {title} distribution, in the shape and type of `data`.");
    offers.operator::<Like<L>>(define(format!("_random_{name}_like"), doc).random());

    let doc = format!("Samples of {title} distribution for each element of the parameters.");
    let aliases = [keep(format!("sample_{name}"))];
    offers.operator::<PerElement<L>>(
        define(format!("_sample_{name}"), doc).aliases(aliases).random(),
    );

    let doc = format!(
        "The density of {title} distribution at samples within its range. The parameters have \
         the shape of the samples' leading axes."
    );
    let aliases = [keep(format!("random_pdf_{name}"))];
    offers.operator::<Density<L>>(define(format!("_random_pdf_{name}"), doc).aliases(aliases));
}

register!(|offers| {
    offer::<Uniform>(offers, "uniform", "a uniform", Some("uniform"));
    offer::<Normal>(offers, "normal", "a normal", Some("normal"));
    offer::<Gamma>(offers, "gamma", "a gamma", None);
    offer::<Exponential>(offers, "exponential", "an exponential", None);
    offer::<Poisson>(offers, "poisson", "a Poisson", None);
    offer::<NegativeBinomial>(offers, "negative_binomial", "a negative binomial", None);
    let (name, title) = ("generalized_negative_binomial", "a generalised negative binomial");
    offer::<GeneralizedNegativeBinomial>(offers, name, title, None);
});
