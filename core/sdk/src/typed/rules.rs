//! The signature, the shapes and the types that follow from a function's arguments.

use std::ops::Range;

use remx_abi::{DType, Result, ensure};

use super::{Argument, Dim, Function, Kind, Stored};
use crate::{Port, Shapes, Signature, Types, UNKNOWN};

/// The ports of each input, if a call has `count`.
pub(super) fn ports<F: Function>(function: &F, count: usize) -> Vec<Range<usize>> {
    let mut next = 0;
    let range = |(index, input): (usize, &Argument)| {
        let (start, left) = (next, count.saturating_sub(next));
        next += match input.kind {
            Kind::Optional => left.min(1),
            Kind::Variadic => left.max(1),
            _ => function.is_present(index).into(),
        };
        start..next
    };
    F::INPUTS.iter().enumerate().map(range).collect()
}

fn inputs<F: Function>(function: &F, count: usize) -> Vec<(Port, &'static Argument)> {
    let each = ports(function, count).into_iter().zip(F::INPUTS);
    each.flat_map(|(ports, input)| ports.map(move |port| (Port::In(port), input))).collect()
}

fn outputs<F: Function>() -> impl Iterator<Item = (Port, &'static Argument)> {
    F::OUTPUTS.iter().enumerate().map(|(index, output)| (Port::Out(index), output))
}

pub(super) fn signature<F: Function>(function: &F, signature: &mut Signature) {
    let all = ports(function, signature.input_count());
    signature.inputs.clear();
    for (ports, input) in all.into_iter().zip(F::INPUTS) {
        for index in 0..ports.len() {
            match input.kind {
                Kind::Variadic => signature.add_input(format!("{}{index}", input.name)),
                Kind::Mutated => signature.add_mutated_input(input.name),
                _ => signature.add_input(input.name),
            }
        }
    }
    signature.outputs.clear();
    F::OUTPUTS
        .iter()
        .for_each(|output| signature.add_output(output.name, output.kind == Kind::Saved));
    if F::RETURNS {
        signature.reads_data();
    }
}

/// What the inputs have shown of the named dimensions.
struct Sizes {
    named: Vec<Option<usize>>,
    leading: Option<Vec<i64>>,
}

impl Sizes {
    fn learn(&mut self, shapes: &Shapes, port: Port, pattern: &[Dim]) -> Result<()> {
        let Some(dims) = shapes.dims(port) else { return Ok(()) };
        let has_leading = pattern.first() == Some(&Dim::Leading);
        let last = &pattern[has_leading.into()..];
        if has_leading {
            let (name, least, rank) = (shapes.name(port), last.len(), dims.len());
            ensure!(least <= rank, "{name} must have at least {least} dimensions, not {rank}");
            let leading = self.leading.get_or_insert_with(|| dims[..rank - least].to_vec());
            let unknown = leading.iter_mut().zip(&dims).filter(|(known, _)| **known == UNKNOWN);
            unknown.for_each(|(known, &dim)| *known = dim);
        }
        for (dim, &size) in last.iter().rev().zip(dims.iter().rev()) {
            if let Dim::Named(name) = *dim {
                self.named[name] = self.named[name].or(size.try_into().ok());
            }
        }
        Ok(())
    }

    fn dims(&self, function: &impl Function, pattern: &[Dim]) -> Option<Vec<i64>> {
        // A size that has wrapped around is refused as impossible.
        let known =
            |size: Option<usize>| size.map_or(UNKNOWN, |it| it.try_into().unwrap_or(i64::MIN));
        let mut dims = Vec::new();
        for dim in pattern {
            match *dim {
                Dim::Leading => dims.extend(self.leading.as_ref()?),
                Dim::Free => dims.push(UNKNOWN),
                Dim::Named(name) => dims.push(known(self.named[name])),
                Dim::Computed(dim) => dims.push(known(function.computed(dim, &self.named))),
            }
        }
        Some(dims)
    }
}

pub(super) fn shapes<F: Function>(function: &F, shapes: &mut Shapes) -> Result<()> {
    let inputs = inputs(function, shapes.input_count());
    let mut sizes = Sizes { named: vec![None; F::SIZES], leading: None };
    for &(port, input) in &inputs {
        if let Some(pattern) = input.shape {
            if !pattern.is_empty() && pattern[0] != Dim::Leading {
                shapes.rank(port, pattern.len())?;
            }
            sizes.learn(shapes, port, pattern)?;
        }
    }
    for (port, argument) in inputs.into_iter().chain(outputs::<F>()) {
        let follows_input = matches!(port, Port::Out(_)) && !F::RETURNS && !F::GIVEN.shapes;
        let dims = match (argument.shape, argument.rank) {
            (Some(pattern), _) => sizes.dims(function, pattern),
            _ if follows_input => shapes.dims(Port::In(0)),
            (None, rank) => rank.map(|rank| vec![UNKNOWN; rank]),
        };
        match dims {
            // Outside NumPy mode a scalar has the shape (1,).
            Some(dims) if dims.is_empty() && !shapes.is_numpy() => shapes.set(port, [1])?,
            Some(dims) if dims.iter().all(|&dim| dim == UNKNOWN) => {
                drop(shapes.rank(port, dims.len())?)
            }
            Some(dims) => shapes.set(port, dims)?,
            None => {}
        }
    }
    function.shapes(shapes)
}

/// The types that `T` and `f32` stand for in one call.
pub(super) struct Leaders {
    generic: Option<DType>,
    single: Option<DType>,
}

impl Leaders {
    pub fn new<F: Function>(
        function: &F,
        count: usize,
        get: impl Fn(Port) -> Option<DType>,
    ) -> Self {
        let inputs = inputs(function, count);
        let leader = |kinds: &[Stored]| {
            let mut members = inputs.iter().filter(|(_, it)| kinds.contains(&it.stored)).peekable();
            let is_open = members.peek().is_none();
            members.find_map(|&(port, _)| get(port)).or(is_open.then_some(DType::F32))
        };
        Self {
            generic: leader(&[Stored::AnyFloat, Stored::Any]),
            single: leader(&[Stored::Single]),
        }
    }

    /// A saved value keeps the precision that it was computed in.
    pub fn of(&self, argument: &Argument) -> Option<DType> {
        let is_saved = argument.kind == Kind::Saved;
        match argument.stored {
            Stored::AnyFloat if is_saved && self.generic? != DType::F64 => Some(DType::F32),
            Stored::AnyFloat | Stored::Any => self.generic,
            Stored::Single if is_saved => Some(DType::F32),
            Stored::Single => self.single,
            Stored::Index => None,
            Stored::Exactly(dtype) => Some(dtype),
        }
    }
}

pub(super) fn types<F: Function>(function: &F, types: &mut Types) -> Result<()> {
    let leaders = Leaders::new(function, types.input_count(), |port| types.get(port));
    for (port, argument) in inputs(function, types.input_count()).into_iter().chain(outputs::<F>())
    {
        match (argument.stored, port, types.get(port), leaders.of(argument)) {
            (Stored::Single, Port::In(_), Some(own), _) => ensure!(
                [DType::F32, DType::F16, DType::BF16].contains(&own),
                "{} has type {own}, but must have type float32, float16 or bfloat16",
                types.name(port)
            ),
            (.., Some(dtype)) => types.set(port, dtype)?,
            _ => {}
        }
        if argument.stored == Stored::AnyFloat {
            types.require_float(port)?;
        }
    }
    Ok(())
}
