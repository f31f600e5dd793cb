//! The questions that inference answers about a symbol.

use remx_abi::{DType, Mode, PartialShape, Result, Spec, bail, ensure, error};
use rustc_hash::FxHashMap;

use super::solver::Solver;
use super::{Declared, Listing, Variable};
use crate::array::checked_bytes;
use crate::base::mode;
use crate::operator::{Fact, to_known, to_partial};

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
    pub(crate) fn infer_entries<F: Declared>(&self, known: &FxHashMap<&str, F>) -> Result<Vec<F>> {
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
