//! The distributions whose parameters are numbers or arrays.

use remx_random_spec::{Normal, Uniform};
use remx_sdk::Stream;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::rand::Rng;

use super::sampler::{
    Arguments, Family, Given, Method, Options, Parameter, Range, Request, Sampler, Usual,
};
use super::{Context, Size};
use crate::laws::{Exponential, Gamma, Law};

const fn required(name: &'static str, range: Range, doc: &'static str) -> Parameter {
    Parameter { name, default: None, range, doc }
}

const LOC: Parameter = required("loc", Range::Any, "The centre, or None to take it from an input.");
const SCALE: Parameter =
    required("scale", Range::NotNegative, "The scale, or None to take it from an input.");
const SHAPE: Parameter =
    required("shape", Range::Positive, "The shape, or None to take it from an input.");

/// As NumPy does, it lets `high` be below `low`, and never reaches it.
fn uniform(stream: &mut Stream, [low, high]: [f64; 2], dtype: DType) -> f64 {
    let sign = if low <= high { 1.0 } else { -1.0 };
    let rising = [sign * low, sign * high];
    sign * match dtype {
        DType::F64 => Uniform::draw::<f64>(stream, rising),
        _ => Uniform::draw::<f32>(stream, rising).into(),
    }
}

/// A sample as a formula of a standard exponential one.
const fn of_exponential(formula: fn(Expr, [Expr; 2]) -> Expr) -> Method {
    Method::Reparameterized(|stream| Exponential::draw(stream, [1.0; 2]), formula)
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
    method: Method::Reparameterized(
        |stream| Normal::draw(stream, [0.0, 1.0]),
        |noise, [loc, scale]| loc + scale * noise,
    ),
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
    method: Method::Direct(|stream, parameters, _| Gamma::draw(stream, parameters)),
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
    method: of_exponential(|noise, [loc, scale]| loc + scale * noise.exp_m1().ln()),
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
    method: of_exponential(|noise, [a, _]| (-noise / a.detach()).exp()),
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

fn toss(stream: &mut Stream, probability: f64) -> f64 {
    f64::from(stream.random::<f64>() < probability)
}

const BY_PROBABILITY: Family = Family {
    name: "_npi_bernoulli",
    doc: "Samples that are 1 with a given probability, and else 0.",
    parameters: &[required("prob", Range::Probability, "The probability, or None.")],
    method: Method::Direct(|stream, [probability, _], _| toss(stream, probability)),
    ..UNIFORM
};

const BY_LOGIT: Family = Family {
    name: "_npi_bernoulli_logit",
    parameters: &[required("logit", Range::NotNan, "The logarithm of the odds, or None.")],
    method: Method::Direct(|stream, [logit, _], _| toss(stream, (1.0 + (-logit).exp()).recip())),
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
