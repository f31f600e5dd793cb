//! Calls that run as they are made: a frontend's, and those of graphs that have no plan.

use remx_abi::{Device, Mode, Result, Traits, role};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::array::Array;
use crate::autograd::{self, Entry, Tracked};
use crate::graph::Labels;
use crate::op::{Prepared, by_role};
use crate::{eager, graph, mode};

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub mode: Mode,
    /// Where new outputs go.
    pub device: Device,
    pub recording: bool,
    pub labels: Labels,
}

impl Caller {
    /// For the calls of a backward pass.
    pub fn for_gradients(device: Device, recording: bool) -> Self {
        Self { mode: mode::on(device), device, recording, labels: Labels::default() }
    }

    /// Returns all outputs of `op`. A hidden one is filled only if `destinations` has a place for it.
    pub fn call(
        self,
        op: &Prepared,
        inputs: &[Tracked],
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        if op.config.has(Traits::READS_DATA) {
            let _span = crate::profiler::span(op);
            let results = graph::run_body(op, inputs, self);
            let results = results
                .and_then(|results| self.deliver(inputs, inputs.iter(), results, destinations));
            return results.map_err(|error| op.config.blame(error));
        }
        if self.recording && inputs.iter().any(Tracked::needs_gradient) {
            return autograd::apply(op, inputs, destinations, self);
        }
        let shown = op.config.visible.max(destinations.len());
        let unused: SmallVec<[bool; 8]> =
            (0..op.outputs.len()).map(|index| index >= shown).collect();
        let arrays = inputs.iter().map(|input| &input.array);
        Ok(eager::run(op, arrays, destinations, &unused, self.device)?
            .into_iter()
            .map(Tracked::from)
            .collect())
    }

    pub fn call_role(
        self,
        role: &str,
        inputs: &[Tracked],
        destination: Option<Array>,
    ) -> Result<Tracked> {
        let destination = [destination];
        let op = eager::prepare(by_role(role)?, &[], self.mode, inputs, &destination)?;
        Ok(self.call(&op, inputs, &destination)?.remove(0))
    }

    /// Makes the results of several calls look like those of one. Each goes to its destination or
    /// has memory of its own, and a backward pass through it reaches the `unread` inputs too.
    pub fn deliver<'a>(
        self,
        inputs: &[Tracked],
        unread: impl Iterator<Item = &'a Tracked>,
        results: Vec<Tracked>,
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        let unread: Vec<Entry> = unread
            .filter(|input| self.recording && input.needs_gradient())
            .filter_map(|input| input.entry.clone())
            .collect();
        let mut taken: FxHashSet<usize> =
            inputs.iter().map(|input| input.array.storage_id()).collect();
        let deliver = |(index, result): (usize, &Tracked)| {
            let result = autograd::link(result.clone(), &unread, self.mode)?;
            match destinations.get(index).cloned().flatten() {
                None if taken.insert(result.array.storage_id()) => Ok(result),
                destination => self.call_role(role::COPY, &[result], destination),
            }
        };
        results.iter().enumerate().map(deliver).collect()
    }
}
