//! Spreads shapes or types through a symbol, in both directions.

use std::collections::VecDeque;

use remx_abi::{Mode, Result, error};

use super::{Declared, Inferred, Listing, Variable};

/// Applies the rule of each node whose entries have changed, until none has.
pub(super) struct Solver<'a, F> {
    symbol: &'a Listing,
    mode: Mode,
    pub facts: Vec<F>,
    /// The operator nodes that touch each entry.
    neighbours: Vec<Vec<usize>>,
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
}

impl<'a, F: Declared> Solver<'a, F> {
    /// `given` has a fact for each variable. Where it says nothing, the variable's attribute does.
    pub fn solve(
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

    pub fn set(&mut self, entry: usize, fact: F) {
        self.facts[entry] = fact;
        for &node in &self.neighbours[entry] {
            if !std::mem::replace(&mut self.is_queued[node], true) {
                self.queue.push_back(node);
            }
        }
    }

    pub fn run(&mut self) -> Result<()> {
        while let Some(index) = self.queue.pop_front() {
            let (node, entries) = (&self.symbol.nodes[index], self.entries_of(index));
            let before: Vec<F> = entries.iter().map(|&entry| self.facts[entry].clone()).collect();
            let mut facts = before.clone();
            let (inputs, outputs) = facts.split_at_mut(node.inputs.len());
            let config = node.config.as_ref().expect("only operators are queued");
            F::apply_rule(config, (self.mode, &self.symbol.ops), inputs, outputs)
                .map_err(|error| node.blame(error))?;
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

    pub fn of_variable(&self, variable: &Variable) -> &F {
        &self.facts[self.symbol.starts[variable.node]]
    }

    pub fn into_inferred(self, variables: &[Variable]) -> Inferred<F> {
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
