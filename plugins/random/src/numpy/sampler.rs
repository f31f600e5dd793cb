//! What the samplers of a [`Family`] share. Each parameter is a number, or else the next input.
//!
//! A sampler is a kernel that checks the parameters and draws, and then perhaps a formula of what
//! was drawn and the parameters. The gradient is that of the formula.

use std::marker::PhantomData;

use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::{ErrorKind, Offers, Twister};

use super::{Context, Size, input_names};

/// The values that a parameter may have.
#[derive(Clone, Copy)]
pub enum Range {
    Any,
    Finite,
    NotNegative,
    Positive,
    Probability,
    NotNan,
}

impl Range {
    /// A NaN passes where it reaches the samples.
    fn check(self, name: &str, value: f64) -> Result<()> {
        let expected = match self {
            Self::Finite if !value.is_finite() => "be finite",
            Self::NotNegative if value < 0.0 => "not be negative",
            Self::Positive if !(value > 0.0 && value.is_finite()) => "be positive and finite",
            Self::Probability if !(0.0..=1.0).contains(&value) => "be from 0 to 1",
            Self::NotNan if value.is_nan() => "be a number",
            _ => return Ok(()),
        };
        Err(error!("{name} must {expected}, but is {value}").with_kind(ErrorKind::VALUE))
    }
}

pub struct Parameter {
    pub name: &'static str,
    /// None if it is required.
    pub default: Option<&'static str>,
    pub range: Range,
    pub doc: &'static str,
}

/// How a sample is made. With one parameter, both places hold it.
#[derive(Clone, Copy)]
pub enum Method {
    /// A function that fills the call's output. It has no gradient.
    Direct(fn(&Call, Parameters) -> Result<()>),
    /// A formula of noise that does not depend on the parameters. MXNet's noise is always float32.
    Reparameterized(fn(&mut Twister, &mut [f32]), fn(Expr, [Expr; 2]) -> Expr),
}

/// Each has one value, or one for each sample.
#[derive(Clone, Copy)]
pub struct Parameters<'a>([&'a [f64]; 2]);

impl Parameters<'_> {
    pub fn at(self, index: usize) -> [f64; 2] {
        self.0.map(|own| own[index.min(own.len() - 1)])
    }

    pub fn are_shared(self) -> bool {
        self.0.iter().all(|own| own.len() == 1)
    }
}

/// Which of the arguments after `size` a sampler has.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Options {
    None,
    Context,
    ContextAndType,
}

pub struct Family {
    pub name: &'static str,
    pub doc: &'static str,
    pub parameters: &'static [Parameter],
    pub method: Method,
    pub options: Options,
    /// Whether `size` goes before the parameters' shape, and does not include it.
    pub prepends_size: bool,
}

#[derive(Params)]
struct FloatType {
    /// The type of the result.
    #[param(
        default = "float32",
        type_info = "{'float16', 'float32', 'float64'},optional, default='float32'"
    )]
    dtype: DType,
}

impl Family {
    fn kernel_name(&self) -> String {
        format!("{}_draw", self.name)
    }

    /// Registers the internal operator that draws.
    pub fn offer_kernel(&'static self, offers: &mut Offers) {
        let definition = Definition::new(self.kernel_name().leak()).inputs([]).internal().random();
        offers.operator_with(definition, move |attrs| Given::parse(self, attrs).map(Draw));
    }

    pub fn describe_parameters(&self, params: &mut Vec<ParamInfo>) {
        params.extend(self.parameters.iter().map(|&Parameter { name, default, doc, .. }| {
            let presence = default.map_or("required".into(), |x| format!("optional, default={x}"));
            ParamInfo { name, type_info: format!("float or None, {presence}"), doc }
        }));
    }

    fn describe(&self, params: &mut Vec<ParamInfo>) {
        self.describe_parameters(params);
        Size::describe(params);
        if self.options >= Options::Context {
            Context::describe(params);
        }
        if self.options == Options::ContextAndType {
            FloatType::describe(params);
        }
    }
}

/// A family, and those of its parameters that are numbers.
pub struct Given {
    pub family: &'static Family,
    pub numbers: Vec<Option<f64>>,
}

impl Given {
    fn parse(family: &'static Family, attrs: &mut Attrs) -> Result<Self> {
        let numbers = family.parameters.iter().map(|own| attrs.parse(own.name, own.default));
        Ok(Self { family, numbers: numbers.collect::<Result<_>>()? })
    }

    pub fn signature(&self, signature: &mut Signature) -> Result<()> {
        signature.set_inputs(input_names(self.numbers.iter().filter(|x| x.is_none()).count()));
        Ok(())
    }

    /// Both places' parameters, each made from its number or from the index of its input.
    fn resolve<'a, T>(
        &'a self,
        number: impl Fn(&'a f64) -> T,
        input: impl Fn(usize) -> T,
    ) -> [T; 2] {
        [0, self.numbers.len() - 1].map(|place| match &self.numbers[place] {
            Some(value) => number(value),
            None => input(self.numbers[..place].iter().filter(|x| x.is_none()).count()),
        })
    }
}

/// Its inputs have the output's shape or one element, unless they are only checked.
struct Draw(Given);

#[operator(zero_gradient)]
impl Operator for Draw {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature)
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let values = self.0.resolve(std::slice::from_ref, |index| call.input_slice::<f64>(index));
        for (parameter, values) in self.0.family.parameters.iter().zip(values) {
            values.iter().try_for_each(|&value| parameter.range.check(parameter.name, value))?;
        }
        match self.0.family.method {
            Method::Direct(draw) => draw(call, Parameters(values)),
            Method::Reparameterized(noise, _) => {
                call.draw_serially(|twister| noise(twister, call.output_slice(0)))
            }
        }
    }
}

/// One call of a sampler.
pub struct Request {
    pub given: Given,
    pub size: Option<Vec<usize>>,
    pub dtype: DType,
}

impl Request {
    fn parse(family: &'static Family, attrs: &mut Attrs) -> Result<Self> {
        let (given, size) = (Given::parse(family, attrs)?, Size::parse(attrs)?.size);
        if family.options >= Options::Context {
            Context::parse(attrs)?;
        }
        let has_type = family.options == Options::ContextAndType;
        let dtype = if has_type { FloatType::parse(attrs)?.dtype } else { DType::F32 };
        ensure!(dtype.is_float(), "dtype must be a floating-point type, not {dtype}");
        Ok(Self { given, size, dtype })
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let fixed = self.size.clone().filter(|_| !self.given.family.prepends_size);
        if let Some(size) = &fixed {
            shapes.set(Out(0), size.clone())?;
        }
        let inputs: Option<Vec<_>> =
            (0..shapes.input_count()).map(|i| shapes.known(In(i))).collect();
        let Some(inputs) = inputs else { return Ok(()) };
        let joint = inputs.iter().try_fold(Vec::new(), |joint, shape| broadcast(&joint, shape))?;
        let Some(size) = fixed else {
            return shapes.set(Out(0), self.size.iter().flatten().chain(&joint).copied());
        };
        let fits = broadcast(&size, &joint).is_ok_and(|both| both == size);
        ensure!(fits, "parameters of shape {} do not fit size {}", Tuple(&joint), Tuple(&size));
        Ok(())
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        let (Given { family, numbers }, shape) = (&self.given, forward.output_spec(0)?.shape());
        let named = family.parameters.iter().zip(numbers);
        let draw = named.fold(op(&family.kernel_name()), |call, (own, x)| call.attr(own.name, x));
        let inputs = forward.inputs().iter().copied();
        let Method::Reparameterized(_, formula) = family.method else {
            let spread = |x: Value| if x.size() == 1 { x } else { x.broadcast_to(shape) };
            return Ok(vec![draw.output(shape, self.dtype).call(inputs.map(spread))]);
        };
        let precision = if self.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        let noise = draw.output(shape, precision).call(inputs);
        // As an operand that the formula does not read, the noise stands in for a number.
        let [first, second] = self.given.resolve(|_| noise, |i| forward.input(i).cast(precision));
        let samples = map([noise, first, second], |[noise, first, second]| {
            let parameter = |place: usize, input| numbers[place].map_or(input, Expr::from);
            formula(noise, [parameter(0, first), parameter(numbers.len() - 1, second)])
        });
        Ok(vec![samples.cast(self.dtype)])
    }
}

fn broadcast(one: &[usize], other: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if one.len() < other.len() { (other, one) } else { (one, other) };
    let mut joint = long.to_vec();
    for (joint, &length) in joint.iter_mut().rev().zip(short.iter().rev()) {
        let fits = *joint == length || *joint == 1 || length == 1;
        ensure!(fits, "parameters of shapes {} and {} do not broadcast", Tuple(one), Tuple(other));
        *joint = if *joint == 1 { length } else { *joint };
    }
    Ok(joint)
}

/// Turns an operator's attributes into a [`Request`].
pub trait Arguments: 'static {
    fn parse(attrs: &mut Attrs) -> Result<Request>;
    fn describe(params: &mut Vec<ParamInfo>);
}

/// Names a family whose arguments are the usual ones.
pub trait Usual: 'static {
    const FAMILY: &'static Family;

    fn offer(offers: &mut Offers)
    where
        Self: Sized,
    {
        let Family { name, doc, parameters, .. } = Self::FAMILY;
        let definition = Definition::new(name).doc(doc).inputs(input_names(parameters.len()));
        offers.operator::<Sampler<Self>>(definition.random());
        Self::FAMILY.offer_kernel(offers);
    }
}

impl<U: Usual> Arguments for U {
    fn parse(attrs: &mut Attrs) -> Result<Request> {
        Request::parse(U::FAMILY, attrs)
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        U::FAMILY.describe(params);
    }
}

pub struct Sampler<A>(Request, PhantomData<fn() -> A>);

impl<A: Arguments> Params for Sampler<A> {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        Ok(Self(A::parse(attrs)?, PhantomData))
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        A::describe(params);
    }
}

#[operator]
impl<A: Arguments> Operator for Sampler<A> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.given.signature(signature)
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        types.set(Out(0), self.0.dtype)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        self.0.compose(forward)
    }
}
