//! The distributions whose parameters are numbers or arrays.

use remx_random_spec::Uniform;
use remx_sdk::Twister;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;

use super::sampler::{
    Arguments, Family, Given, Method, Options, Parameter, Parameters, Range, Request, Sampler,
    Usual,
};
use super::{Context, Size};
use crate::laws::{Law, stretch};
use crate::methods::GammaProposal;

const fn required(name: &'static str, range: Range, doc: &'static str) -> Parameter {
    Parameter { name, default: None, range, doc }
}

const LOC: Parameter = required("loc", Range::Any, "The centre, or None to take it from an input.");
const SCALE: Parameter =
    required("scale", Range::NotNegative, "The scale, or None to take it from an input.");
const SHAPE: Parameter =
    required("shape", Range::Positive, "The shape, or None to take it from an input.");

/// As NumPy does, it lets `high` be below `low`, and never reaches it.
fn uniform(call: &Call, limits: Parameters) -> Result<()> {
    fn fill<T: Float>(twister: &mut Twister, limits: Parameters, out: &mut [T]) {
        if T::DTYPE == DType::F32 && limits.are_shared() && limits.at(0).is_sorted() {
            let limits = limits.at(0).map(|limit| T::of(limit).as_f64());
            return Uniform::fill(twister, limits, T::DTYPE, out);
        }
        for (index, out) in out.iter_mut().enumerate() {
            let (limits, unit) = (limits.at(index), T::of(twister.unit::<f32>().into()));
            let sign = if limits.is_sorted() { 1.0 } else { -1.0 };
            let rising = limits.map(|limit| T::of(sign * limit).as_f64());
            *out = T::of(sign) * stretch(rising, T::DTYPE)(unit);
        }
    }
    call.draw_serially(|twister| match call.dtype(Out(0)) {
        DType::F64 => fill::<f64>(twister, limits, call.output_slice(0)),
        _ => fill::<f32>(twister, limits, call.output_slice(0)),
    })
}

/// MXNet makes one proposal for every sample, in rounds, until each has had one accepted.
fn gamma(call: &Call, parameters: Parameters) -> Result<()> {
    let out = call.output_slice::<f64>(0);
    let mut uniforms = scratch::filled([0.0; 2], out.len());
    let mut is_done = scratch::filled(false, out.len());
    call.draw_serially(|twister| {
        while is_done.contains(&false) {
            uniforms.fill_with(|| [twister.unit::<f64>(), twister.unit()]);
            for (index, &[test, boost]) in uniforms.iter().enumerate() {
                let (normal, [shape, scale]) = (twister.normal::<f64>(), parameters.at(index));
                if !is_done[index]
                    && let Some(sample) = GammaProposal::new(shape).accept(normal, || test)
                {
                    let boost = if shape < 1.0 { boost.powf(shape.recip()) } else { 1.0 };
                    (out[index], is_done[index]) = (sample * scale * boost, true);
                }
            }
        }
    })
}

/// A float32 between 0 and 1, whose logarithm is finite.
fn open_unit(twister: &mut Twister) -> f64 {
    twister.unit::<f32>().max(Twister::unit_of(1) / 2.0).into()
}

fn standard_normals(twister: &mut Twister, out: &mut [f32]) {
    let (pairs, odd) = out.as_chunks_mut();
    twister.normal_pairs(pairs.len(), |index, pair| pairs[index] = pair);
    odd.fill_with(|| twister.normal());
}

/// A sample as a formula of a standard exponential one.
const fn of_exponential(formula: fn(Expr, [Expr; 2]) -> Expr) -> Method {
    let noise = |twister: &mut Twister, out: &mut [f32]| {
        out.fill_with(|| -open_unit(twister).ln() as f32);
    };
    Method::Reparameterized(noise, formula)
}

const UNIFORM: Family = Family {
    name: "_npi_uniform",
    doc: "Samples that are spread evenly from `low` up to, but without, `high`.",
    parameters: &[
        required("low", Range::Finite, "The first value, or None to take it from an input."),
        required("high", Range::Finite, "The bound, or None to take it from an input."),
    ],
    method: Method::Direct(uniform),
    options: Options::ContextAndType,
    prepends_size: false,
};

const UNIFORM_N: Family = Family {
    name: "_npi_uniform_n",
    doc: "Uniform samples, whose shape is `size` followed by that of the parameters.",
    prepends_size: true,
    ..UNIFORM
};

const NORMAL: Family = Family {
    name: "_npi_normal",
    doc: "Samples of a normal distribution with the mean `loc` and the deviation `scale`.",
    parameters: &[LOC, SCALE],
    method: Method::Reparameterized(standard_normals, |noise, [loc, scale]| loc + scale * noise),
    ..UNIFORM
};

const NORMAL_N: Family = Family {
    name: "_npi_normal_n",
    doc: "Normal samples, whose shape is `size` followed by that of the parameters.",
    prepends_size: true,
    ..NORMAL
};

const GAMMA: Family = Family {
    name: "_npi_gamma",
    doc: "Samples of a gamma distribution, whose mean is `shape * scale`.",
    parameters: &[SHAPE, Parameter { range: Range::Positive, ..SCALE }],
    method: Method::Direct(gamma),
    ..UNIFORM
};

const GUMBEL: Family = Family {
    name: "_npi_gumbel",
    doc: "Samples of a Gumbel distribution.",
    method: of_exponential(|noise, [loc, scale]| loc - scale * noise.ln()),
    options: Options::Context,
    ..NORMAL
};

const LOGISTIC: Family = Family {
    name: "_npi_logistic",
    doc: "Samples of a logistic distribution.",
    method: Method::Reparameterized(
        |twister, out| out.fill_with(|| (open_unit(twister).recip() - 1.0).recip().ln() as f32),
        |noise, [loc, scale]| loc + scale * noise,
    ),
    ..GUMBEL
};

const EXPONENTIAL: Family = Family {
    name: "_npi_exponential",
    doc: "Samples of an exponential distribution, whose mean is `scale`.",
    parameters: &[Parameter { default: Some("1"), ..SCALE }],
    method: of_exponential(|noise, [scale, _]| scale * noise),
    ..GUMBEL
};

const RAYLEIGH: Family = Family {
    name: "_npi_rayleigh",
    doc: "Samples of a Rayleigh distribution, whose mode is `scale`.",
    method: of_exponential(|noise, [scale, _]| scale * (noise * 2).sqrt()),
    ..EXPONENTIAL
};

const WEIBULL: Family = Family {
    name: "_npi_weibull",
    doc: "Samples of a Weibull distribution with the scale 1.",
    parameters: &[Parameter { name: "a", default: Some("None"), ..SHAPE }],
    method: of_exponential(|noise, [a, _]| (noise.ln() / a).exp()),
    ..GUMBEL
};

const PARETO: Family = Family {
    name: "_npi_pareto",
    doc: "Samples of a Pareto distribution of the second kind (Lomax) with the scale 1.",
    method: of_exponential(|noise, [a, _]| (noise / a).exp_m1()),
    ..WEIBULL
};

const POWER: Family = Family {
    name: "_npi_powerd",
    doc: "Samples from 0 to 1 with the density `a * x ** (a - 1)`.",
    method: Method::Reparameterized(
        |twister, out| {
            out.fill_with(|| (1.0 - twister.unit::<f32>()).ln());
            // MXNet also fills the word of scratch memory after the samples.
            twister.discard(1);
        },
        |noise, [a, _]| (noise / a.detach()).exp(),
    ),
    options: Options::None,
    ..WEIBULL
};

/// An operator's arguments are listed by a type, so each family gets one.
macro_rules! offer {
    ($($family:ident),*) => {$(
        const _: () = {
            struct Named;
            impl Usual for Named {
                const FAMILY: &'static Family = &$family;
            }
            register!(Named::offer);
        };
    )*};
}
offer!(UNIFORM, UNIFORM_N, NORMAL, NORMAL_N, GAMMA, GUMBEL, LOGISTIC);
offer!(EXPONENTIAL, RAYLEIGH, WEIBULL, PARETO, POWER);

fn toss(call: &Call, parameters: Parameters, probability: fn(f64) -> f64) -> Result<()> {
    call.draw_serially(|twister| {
        for (index, out) in call.output_slice::<f32>(0).iter_mut().enumerate() {
            *out = (twister.unit::<f32>() < probability(parameters.at(index)[0]) as f32).into();
        }
    })
}

const BY_PROBABILITY: Family = Family {
    name: "_npi_bernoulli",
    doc: "Samples that are 1 with a given probability, and else 0.",
    parameters: &[required("prob", Range::Probability, "The probability, or None.")],
    method: Method::Direct(|call, parameters| toss(call, parameters, |probability| probability)),
    ..UNIFORM
};

const BY_LOGIT: Family = Family {
    name: "_npi_bernoulli_logit",
    parameters: &[required("logit", Range::NotNan, "The logarithm of the odds, or None.")],
    method: Method::Direct(|call, logits| {
        toss(call, logits, |logit| (1.0 + (-logit).exp()).recip())
    }),
    ..BY_PROBABILITY
};

#[derive(Params)]
struct Bernoulli {
    #[param(flatten)]
    size: Size,
    #[param(flatten)]
    _context: Context,
    /// The type of the result.
    #[param(
        default = "float32",
        type_info = "{'bool', 'float16', 'float32', 'float64', 'int32', 'uint8'},optional, \
                     default='float32'"
    )]
    dtype: DType,
    /// Whether the input, which there is if `prob` and `logit` are None, holds logits.
    is_logit: bool,
}

impl Arguments for Bernoulli {
    fn parse(attrs: &mut Attrs) -> Result<Request> {
        let numbers: [Option<f64>; 2] = [attrs.parse("prob", None)?, attrs.parse("logit", None)?];
        let Self { size: Size { size }, dtype, is_logit, .. } = Params::parse(attrs)?;
        let (family, number) = match numbers {
            [Some(_), Some(_)] => bail!("only one of prob and logit can be given"),
            [None, logit] if logit.is_some() || is_logit => (&BY_LOGIT, logit),
            [probability, _] => (&BY_PROBABILITY, probability),
        };
        Ok(Request { given: Given { family, numbers: vec![number] }, size, dtype })
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        BY_PROBABILITY.describe_parameters(params);
        BY_LOGIT.describe_parameters(params);
        <Self as Params>::describe(params);
    }
}

register!(|offers| {
    let definition = Definition::new(BY_PROBABILITY.name).doc(BY_PROBABILITY.doc);
    offers.operator::<Sampler<Bernoulli>>(definition.inputs(["input1"]).random());
    BY_PROBABILITY.offer_kernel(offers);
    BY_LOGIT.offer_kernel(offers);
});
