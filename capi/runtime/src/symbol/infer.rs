//! Infers shapes and types through a whole symbol, in both directions.

use std::collections::VecDeque;
use std::sync::Arc;

use remx_abi::{DType, Mode, PartialShape, Result, Spec, Traits, bail, ensure, error};
use rustc_hash::FxHashMap;

use super::{Listing, Variable};
use crate::array::{MAX_RANK, checked_bytes};
use crate::mode;
use crate::op::{Config, Fact, Prepared, to_known, to_partial};

/// Outside NumPy mode a dimension of 0 is unknown, and so is a rank of 0.
pub fn from_user_shape(dims: &[i64]) -> Result<PartialShape> {
    ensure!(
        dims.len() <= MAX_RANK,
        "a shape has at most {MAX_RANK} dimensions, not {}",
        dims.len()
    );
    ensure!(dims.iter().all(|&dim| dim >= -1), "{} is not a shape", remx_abi::Tuple(dims));
    Ok(match mode::is_numpy() {
        true => PartialShape::RSome(dims.into()),
        false if dims.is_empty() => PartialShape::RNone,
        false => {
            PartialShape::RSome(dims.iter().map(|&dim| if dim == 0 { -1 } else { dim }).collect())
        }
    })
}

/// What the user says about some variables.
pub enum Known<'a, F> {
    /// For the first arguments.
    ByPosition(Vec<F>),
    ByName(Vec<(&'a str, F)>),
}

pub struct Inferred<F> {
    pub arguments: Vec<F>,
    pub outputs: Vec<F>,
    pub auxiliary: Vec<F>,
    pub is_complete: bool,
}

/// A fact that a variable can declare in an attribute.
pub(crate) trait Declared: Fact {
    const KEY: &'static str;

    fn parse(text: &str) -> Option<Self>;

    /// What the two say together, unless they conflict.
    fn merge(&self, other: &Self) -> Option<Self>;

    fn apply_rule(
        config: &Arc<Config>,
        mode: Mode,
        inputs: &mut [Self],
        outputs: &mut [Self],
    ) -> Result<()> {
        Self::infer(config, mode, inputs, outputs).map_err(|error| config.blame(error))
    }
}

impl Declared for DType {
    const KEY: &'static str = "__dtype__";

    fn merge(&self, other: &Self) -> Option<Self> {
        (self == other || !self.is_known() || !other.is_known())
            .then_some(Self(self.0.max(other.0)))
    }

    fn parse(text: &str) -> Option<Self> {
        text.trim()
            .parse()
            .ok()
            .map(Self)
            .filter(|&dtype| dtype.is_known() || dtype == Self::UNKNOWN)
    }
}

impl Declared for PartialShape {
    const KEY: &'static str = "__shape__";

    fn merge(&self, other: &Self) -> Option<Self> {
        let (Self::RSome(own), Self::RSome(others)) = (self, other) else {
            return Some(self.clone().or(other.clone()));
        };
        let dim = |(&a, &b): (&i64, &i64)| (a == b || a.min(b) < 0).then_some(a.max(b));
        own.iter()
            .zip(others)
            .map(dim)
            .collect::<Option<_>>()
            .filter(|_| own.len() == others.len())
            .map(Self::RSome)
    }

    /// The frontends write tuples and lists, with Python 2's `3L` or NumPy 2's `np.int64(3)`.
    fn parse(text: &str) -> Option<Self> {
        if text.trim() == "None" {
            return Some(Self::RNone);
        }
        let words = text
            .split(|c: char| "()[], ".contains(c))
            .filter(|word| !word.is_empty() && !word.starts_with("np."));
        let dim = |word: &str| {
            if word == "None" { Some(-1) } else { word.trim_end_matches('L').parse().ok() }
        };
        from_user_shape(&words.map(dim).collect::<Option<Vec<i64>>>()?).ok()
    }

    fn apply_rule(
        config: &Arc<Config>,
        mode: Mode,
        inputs: &mut [Self],
        outputs: &mut [Self],
    ) -> Result<()> {
        if !config.has(Traits::TRACED_SHAPES) {
            return Self::infer(config, mode, inputs, outputs).map_err(|error| config.blame(error));
        }
        let spec = |shape: &Self| {
            to_known(shape).map(|shape| {
                checked_bytes(&shape, DType::F32).map(|_| Spec::new(&shape, DType::F32))
            })
        };
        let Some(inputs) = inputs.iter().map(spec).collect::<Option<Result<Vec<_>>>>() else {
            return Ok(());
        };
        let op = Prepared::new(config.clone(), mode, inputs?, &[])?;
        for (output, traced) in outputs.iter_mut().zip(&op.outputs) {
            let merged = output.merge(&to_partial(traced.shape()));
            *output = merged.ok_or_else(|| {
                error!("{}: an output of {traced} does not fit its users", config.name())
            })?;
        }
        Ok(())
    }
}

/// Applies the rule of each node whose entries have changed, until none has.
struct Solver<'a, F> {
    symbol: &'a Listing,
    mode: Mode,
    facts: Vec<F>,
    /// The operator nodes that touch each entry.
    neighbours: Vec<Vec<usize>>,
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
}

impl<'a, F: Declared> Solver<'a, F> {
    /// `given` has a fact for each variable. Where it says nothing, the variable's attribute does.
    fn solve(
        symbol: &'a Listing,
        variables: &[Variable],
        given: Vec<F>,
        mode: Mode,
    ) -> Result<Self> {
        let entries = symbol.starts[symbol.nodes.len()];
        let is_queued: Vec<bool> = symbol.nodes.iter().map(|node| node.config.is_some()).collect();
        let queue: VecDeque<usize> = (0..is_queued.len()).filter(|&node| is_queued[node]).collect();
        let mut solver = Self {
            symbol,
            mode,
            facts: vec![F::UNKNOWN; entries],
            neighbours: vec![Vec::new(); entries],
            queue,
            is_queued,
        };
        for &node in &solver.queue {
            solver
                .entries_of(node)
                .into_iter()
                .for_each(|entry| solver.neighbours[entry].push(node));
        }
        for (variable, fact) in variables.iter().zip(given) {
            let declared =
                symbol.nodes[variable.node].attrs.get(F::KEY).filter(|_| fact == F::UNKNOWN);
            solver.facts[symbol.starts[variable.node]] = match declared {
                Some(text) => F::parse(text).ok_or_else(|| {
                    error!("the attribute {} of {} cannot be '{text}'", F::KEY, variable.name)
                })?,
                None => fact,
            };
        }
        solver.run()?;
        Ok(solver)
    }

    /// Its inputs, then its outputs.
    fn entries_of(&self, node: usize) -> Vec<usize> {
        let inputs = self.symbol.nodes[node].inputs.iter().map(|&edge| self.symbol.entry(edge));
        inputs.chain(self.symbol.starts[node]..self.symbol.starts[node + 1]).collect()
    }

    fn set(&mut self, entry: usize, fact: F) {
        self.facts[entry] = fact;
        for &node in &self.neighbours[entry] {
            if !std::mem::replace(&mut self.is_queued[node], true) {
                self.queue.push_back(node);
            }
        }
    }

    fn run(&mut self) -> Result<()> {
        while let Some(index) = self.queue.pop_front() {
            let (node, entries) = (&self.symbol.nodes[index], self.entries_of(index));
            let before: Vec<F> = entries.iter().map(|&entry| self.facts[entry].clone()).collect();
            let mut facts = before.clone();
            let (inputs, outputs) = facts.split_at_mut(node.inputs.len());
            let config = node.config.as_ref().expect("only operators are queued");
            F::apply_rule(config, self.mode, inputs, outputs).map_err(|error| node.blame(error))?;
            // It runs again only if it can still learn something, or one entry fills two ports.
            let mut distinct = rustc_hash::FxHashSet::default();
            let is_settled = facts.iter().all(F::is_complete)
                && entries.iter().all(|&entry| distinct.insert(entry));
            self.is_queued[index] = is_settled;
            for ((entry, fact), before) in entries.into_iter().zip(facts).zip(before) {
                if fact != before {
                    self.set(entry, fact);
                }
            }
        }
        Ok(())
    }

    fn of_variable(&self, variable: &Variable) -> &F {
        &self.facts[self.symbol.starts[variable.node]]
    }

    fn into_inferred(self, variables: &[Variable]) -> Inferred<F> {
        let of_kind = |auxiliary: bool| {
            variables
                .iter()
                .filter(|variable| variable.is_auxiliary == auxiliary)
                .map(|variable| self.of_variable(variable).clone())
                .collect()
        };
        Inferred {
            arguments: of_kind(false),
            auxiliary: of_kind(true),
            outputs: self
                .symbol
                .heads
                .iter()
                .map(|&edge| self.facts[self.symbol.entry(edge)].clone())
                .collect(),
            is_complete: self.facts.iter().all(F::is_complete),
        }
    }
}

fn by_variable<F: Fact>(variables: &[Variable], known: Known<F>) -> Result<Vec<F>> {
    match known {
        Known::ByPosition(facts) => {
            let count = variables.iter().filter(|variable| !variable.is_auxiliary).count();
            ensure!(
                facts.len() <= count,
                "the symbol has {count} arguments, but got {}",
                facts.len()
            );
            let mut facts = facts.into_iter();
            let next =
                |variable: &Variable| if variable.is_auxiliary { None } else { facts.next() };
            Ok(variables.iter().map(next).map(|fact| fact.unwrap_or(F::UNKNOWN)).collect())
        }
        Known::ByName(facts) => {
            let names: rustc_hash::FxHashSet<&str> =
                variables.iter().map(|variable| variable.name.as_str()).collect();
            if let Some((unknown, _)) = facts.iter().find(|(name, _)| !names.contains(name)) {
                let names: Vec<&str> =
                    variables.iter().map(|variable| variable.name.as_str()).collect();
                bail!(
                    "the symbol has no argument '{unknown}'; its arguments are {}",
                    names.join(", ")
                );
            }
            Ok(look_up(variables, &facts.into_iter().collect()))
        }
    }
}

fn look_up<F: Fact>(variables: &[Variable], facts: &FxHashMap<&str, F>) -> Vec<F> {
    variables
        .iter()
        .map(|variable| facts.get(variable.name.as_str()).cloned().unwrap_or(F::UNKNOWN))
        .collect()
}

impl Listing {
    fn infer<F: Declared>(&self, known: Known<F>) -> Result<Inferred<F>> {
        let variables = self.variables();
        let solver =
            Solver::solve(self, &variables, by_variable(&variables, known)?, mode::current())?;
        Ok(solver.into_inferred(&variables))
    }

    pub fn infer_shapes(&self, known: Known<PartialShape>) -> Result<Inferred<PartialShape>> {
        self.infer(known)
    }

    pub fn infer_types(&self, known: Known<DType>) -> Result<Inferred<DType>> {
        self.infer(known)
    }

    /// What follows for each entry from what is known of some variables.
    pub(super) fn infer_entries<F: Declared>(&self, known: &FxHashMap<&str, F>) -> Result<Vec<F>> {
        let variables = self.variables();
        Ok(Solver::solve(self, &variables, look_up(&variables, known), mode::current())?.facts)
    }

    /// The rule of the whole symbol, as if it were one operator.
    pub(crate) fn infer_ports<F: Declared>(
        &self,
        mode: Mode,
        inputs: &mut [F],
        outputs: &mut [F],
    ) -> Result<()> {
        let (variables, counts) = (self.variables(), (inputs.len(), outputs.len()));
        let own = (variables.len(), self.heads.len());
        ensure!(
            counts.0 >= own.0 && counts.1 == own.1,
            "its subgraph has {own:?} inputs and outputs, but it has {counts:?}"
        );
        // Further inputs are the operator's own.
        let mut solver = Solver::solve(self, &variables, inputs[..own.0].to_vec(), mode)?;
        for (index, (&head, output)) in self.heads.iter().zip(&*outputs).enumerate() {
            let merged = solver.facts[self.entry(head)].merge(output);
            solver.set(
                self.entry(head),
                merged.ok_or_else(|| {
                    error!("output {index} of its subgraph does not fit its users")
                })?,
            );
        }
        solver.run()?;
        inputs
            .iter_mut()
            .zip(&variables)
            .for_each(|(input, variable)| *input = solver.of_variable(variable).clone());
        outputs
            .iter_mut()
            .zip(&self.heads)
            .for_each(|(output, &head)| *output = solver.facts[self.entry(head)].clone());
        Ok(())
    }

    /// What each variable must be. Other names are ignored, and an undecided type is float32.
    pub(crate) fn infer_variables(
        &self,
        shapes: &FxHashMap<&str, PartialShape>,
        dtypes: &FxHashMap<&str, DType>,
        mode: Mode,
    ) -> Result<Vec<Spec>> {
        let variables = self.variables();
        let shapes = Solver::solve(self, &variables, look_up(&variables, shapes), mode)?;
        let unknown =
            variables.iter().filter(|variable| !shapes.of_variable(variable).is_complete());
        let unknown: Vec<&str> = unknown.map(|variable| variable.name.as_str()).take(10).collect();
        ensure!(
            unknown.is_empty(),
            "cannot infer the shapes of {}; give more of them",
            unknown.join(", ")
        );
        let mut types = Solver::solve(self, &variables, look_up(&variables, dtypes), mode)?;
        let spec = |variable: &Variable| {
            if !types.of_variable(variable).is_complete() {
                types.set(self.starts[variable.node], DType::F32);
                types.run()?;
            }
            let (shape, dtype) = (
                to_known(shapes.of_variable(variable)).unwrap_or_default(),
                *types.of_variable(variable),
            );
            checked_bytes(&shape, dtype).map_err(|error| error.within(&variable.name))?;
            Ok(Spec::new(&shape, dtype))
        };
        variables.iter().map(spec).collect()
    }

    /// What each entry is, as far as it follows from the variables.
    pub(crate) fn infer_specs(&self, inputs: &[Spec], mode: Mode) -> Result<Vec<Option<Spec>>> {
        let variables = self.variables();
        let shapes = Solver::solve(
            self,
            &variables,
            inputs.iter().map(|spec| to_partial(spec.shape())).collect(),
            mode,
        )?;
        let types =
            Solver::solve(self, &variables, inputs.iter().map(Spec::dtype).collect(), mode)?;
        let spec = |(shape, dtype): (&PartialShape, DType)| {
            Some(Spec::new(&to_known(shape)?, if dtype.is_known() { dtype } else { DType::F32 }))
        };
        Ok(shapes.facts.iter().zip(types.facts).map(spec).collect())
    }
}
