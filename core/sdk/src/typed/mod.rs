//! Kernels that are written as typed functions. [`macro@crate::operator`] describes one here.

mod operands;
mod returned;
mod rules;

pub use operands::{Operands, Returned, Take};
use remx_abi::{DType, Result};
use returned::Attached;

use crate::operator::{Body, Provides};
use crate::params::Attrs;
use crate::{
    Backward, Call, Definition, Forward, Offers, Operator, Params, Shapes, Signature, Types, Value,
};

/// The parameter that counts the inputs of a function whose last one is optional or variadic.
const COUNT: &str = "num_inputs";

/// An input or an output.
pub struct Argument {
    pub name: &'static str,
    pub kind: Kind,
    pub stored: Stored,
    /// None for a slice, or a view of any rank.
    pub rank: Option<usize>,
    pub shape: Option<&'static [Dim]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Present unless [`Function::is_present`] denies it.
    Plain,
    Mutated,
    Optional,
    Variadic,
    /// A hidden output.
    Saved,
}

/// Which stored types an element type stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum Stored {
    /// `T: Float`.
    AnyFloat,
    /// `T: Number` or `T: Bits`.
    Any,
    /// `f32`, which also views the floats of 16 bits.
    Single,
    /// An input of `i64`. MXNet's programs pass indices in any type.
    Index,
    Exactly(DType),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Dim {
    /// `..`
    Leading,
    /// `_`
    Free,
    Named(usize),
    /// See [`Function::computed`].
    Computed(usize),
}

/// Which keys of the attribute were given.
#[derive(Clone, Copy)]
pub struct Given {
    pub shapes: bool,
    pub types: bool,
    pub gradient: bool,
    pub backward_gradient: bool,
}

#[allow(unused_variables)]
pub trait Function: Params + Send + Sync + 'static {
    const INPUTS: &'static [Argument];
    const OUTPUTS: &'static [Argument];
    /// How many dimensions have a name.
    const SIZES: usize;
    /// Whether it returns its results, and so decides their sizes.
    const RETURNS: bool;
    const GIVEN: Given;
    /// The arguments of its backward function.
    const BACKWARD: &'static [BackwardArgument] = &[];

    fn is_present(&self, input: usize) -> bool;

    /// A dimension that follows from the parameters and the named `sizes`, once those are known.
    fn computed(&self, dim: usize, sizes: &[Option<usize>]) -> Option<usize>;

    fn run(&self, operands: &Operands) -> Result<()>;

    fn backward(&self, operands: &Operands) -> Result<()> {
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        Ok(())
    }

    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    fn backward_gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }
}

pub struct BackwardArgument {
    pub name: &'static str,
    pub is_written: bool,
    pub is_generic: bool,
    /// What the compiler shows if the forward function has nothing of this name.
    pub complaint: &'static str,
}

#[diagnostic::on_unimplemented(
    message = "this backward function does not take the parameters `{P}`",
    note = "give it the forward function's `&{P}` as its first argument, or no parameters"
)]
pub trait BackwardFunction<P> {
    const ARGUMENTS: &'static [BackwardArgument];

    fn run(params: &P, operands: &Operands) -> Result<()>;
}

/// What an argument of a backward function stands for.
#[derive(Clone, Copy)]
enum Source {
    Input(usize),
    Output(usize),
    Head(usize),
    Gradient(usize),
}

/// The argument that has this name, once `suffix` is added to its own.
const fn find(arguments: &[Argument], name: &str, suffix: &str) -> Option<usize> {
    let (name, suffix, mut index) = (name.as_bytes(), suffix.as_bytes(), 0);
    while index < arguments.len() {
        let (own, mut at) = (arguments[index].name.as_bytes(), 0);
        if name.len() == own.len() + suffix.len() {
            while at < name.len()
                && name[at] == if at < own.len() { own[at] } else { suffix[at - own.len()] }
            {
                at += 1;
            }
            if at == name.len() {
                return Some(index);
            }
        }
        index += 1;
    }
    None
}

const fn source<F: Function>(argument: &BackwardArgument) -> Source {
    let name = argument.name;
    if argument.is_written {
        if let Some(input) = find(F::INPUTS, name, "_grad") {
            return Source::Gradient(input);
        }
    } else if let Some(input) = find(F::INPUTS, name, "") {
        return Source::Input(input);
    } else if let Some(output) = find(F::OUTPUTS, name, "") {
        return Source::Output(output);
    } else if let Some(output) = find(F::OUTPUTS, name, "_grad")
        && !matches!(F::OUTPUTS[output].kind, Kind::Saved)
    {
        return Source::Head(output);
    }
    panic!("{}", argument.complaint)
}

/// Fails the build unless each argument of the backward function stands for something.
pub const fn check<F: Function>() {
    let mut index = 0;
    while index < F::BACKWARD.len() {
        source::<F>(&F::BACKWARD[index]);
        index += 1;
    }
}

pub fn offer<F: Function>(offers: &mut Offers, definition: Definition) {
    if F::RETURNS {
        offers.operator::<Attached<F>>(returned::definition(definition.name));
    }
    let is_counted = |input: &Argument| matches!(input.kind, Kind::Optional | Kind::Variadic);
    let definition = match F::INPUTS.iter().any(is_counted) {
        true => definition.optional_count(COUNT),
        false => definition,
    };
    let name = definition.name;
    let make = move |attrs: &mut Attrs| {
        Ok(Typed { name, attrs: attrs.pairs(), function: attrs.parse_all::<F>()? })
    };
    offers.operator_made(definition, crate::params::describe::<F>, make);
}

struct Typed<F> {
    name: &'static str,
    attrs: Vec<(String, String)>,
    function: F,
}

/// Whole numbers have no derivative, so an operator that gives only those needs no gradient.
fn is_flat<F: Function>() -> bool {
    let is_whole =
        |output: &Argument| matches!(output.stored, Stored::Exactly(it) if !it.is_float());
    F::OUTPUTS.iter().all(is_whole)
}

fn kernel_provides<F: Function>() -> Provides {
    Provides {
        body: Body::Kernel,
        shapes: true,
        gradient: F::GIVEN.gradient || !F::BACKWARD.is_empty() || is_flat::<F>(),
        backward_gradient: F::GIVEN.backward_gradient,
        float: None,
    }
}

/// The gradients of the first `count` inputs. Only what the backward function names is saved.
fn gradient<F: Function>(function: &F, g: &Backward, count: usize) -> Result<Vec<Value>> {
    if F::BACKWARD.is_empty() {
        return function.gradient(g);
    }
    let (ports, mut operands, mut written) =
        (rules::ports(function, count), Vec::new(), Vec::new());
    for argument in F::BACKWARD {
        match source::<F>(argument) {
            Source::Input(input) => operands.extend(&g.inputs()[ports[input].clone()]),
            Source::Output(output) => operands.push(g.output(output)),
            Source::Head(output) => operands.push(g.output_grad(output)),
            Source::Gradient(input) => written.extend(ports[input].clone()),
        }
    }
    let all = g.kernel(operands).into_iter().enumerate();
    Ok(all
        .map(|(input, value)| if written.contains(&input) { value } else { Value::ZERO })
        .collect())
}

/// Runs the backward function of a call that had `count` inputs.
fn backward<F: Function>(function: &F, call: &Call, count: usize) -> Result<()> {
    let (inputs, mut read) = (rules::ports(function, count), 0);
    let mut next = |length: usize| {
        read += length;
        operands::Place::inputs(read - length..read)
    };
    let place = |argument: &BackwardArgument| {
        let place = match source::<F>(argument) {
            Source::Input(input) => next(inputs[input].len()),
            Source::Output(_) | Source::Head(_) => next(1),
            Source::Gradient(input) => operands::Place::outputs(inputs[input].clone()),
        };
        (place, argument.is_generic)
    };
    function.backward(&Operands::new(call, F::BACKWARD.iter().map(place)))
}

impl<F: Function> Operator for Typed<F> {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        rules::signature(&self.function, signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        rules::shapes(&self.function, shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        if F::GIVEN.types {
            self.function.types(types)
        } else {
            rules::types(&self.function, types)
        }
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        returned::compose(self, forward)
    }

    fn compute(&self, call: &Call) -> Result<()> {
        self.function.run(&Operands::of_forward(&self.function, call))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        gradient(&self.function, g, g.inputs().len())
    }

    fn backward(&self, call: &Call) -> Result<()> {
        backward(&self.function, call, call.output_count())
    }

    fn backward_gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        self.function.backward_gradient(g)
    }

    fn provides(&self) -> Provides {
        let kernel = kernel_provides::<F>();
        if F::RETURNS {
            Provides { body: Body::Composition, gradient: false, ..kernel }
        } else {
            kernel
        }
    }

    fn has_backward() -> bool {
        !F::RETURNS && !F::BACKWARD.is_empty()
    }
}
