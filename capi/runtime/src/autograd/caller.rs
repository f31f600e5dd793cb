//! Runs operators and programs, and puts them on the tape.

use std::borrow::Cow;
use std::sync::Arc;

use remx_abi::{Device, Mode, Result, Traits, role};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::tape::Rule;
use super::{Entry, LiveTracer, Operation, Origin, Tracked};
use crate::array::Array;
use crate::base::mode;
use crate::graph::{Gradient, Label, Op, Program, Saved, Saving, Source, Usage, eager, observe};
use crate::operator::by_role;
use crate::profiler;

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub mode: Mode,
    /// Where new outputs go.
    pub device: Device,
    pub recording: bool,
    pub saving: Saving,
}

impl Caller {
    /// For the calls of a backward pass.
    pub(super) fn for_gradients(device: Device, recording: bool) -> Self {
        Self { mode: mode::on(device), device, recording, saving: Saving::default() }
    }

    /// How a program is used on these inputs. An auxiliary state wants no gradient.
    pub fn usage(self, inputs: &[Tracked], is_state: impl Fn(usize) -> bool) -> Usage {
        let usage = |(index, input): (usize, &Tracked)| {
            let wants = self.recording && input.needs_gradient() && !is_state(index);
            (input.array.storage_kind(), wants)
        };
        inputs.iter().enumerate().map(usage).collect()
    }

    /// Returns all outputs of `op`. A hidden one is filled only if `destinations` has a place for it.
    pub fn call(
        self,
        op: &Arc<Op>,
        inputs: &[Tracked],
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        if op.config.has(Traits::READS_DATA) {
            let _call = observe::in_call(Some(op));
            let _span = profiler::span(op.config.name());
            let results = LiveTracer::run(op, inputs, self);
            let results = results.and_then(|made| self.deliver(inputs, inputs, made, destinations));
            return results.map_err(|error| op.config.blame(error));
        }
        if self.recording && inputs.iter().any(Tracked::needs_gradient) {
            return self.record(op, inputs, destinations);
        }
        let shown = op.config.visible.max(destinations.len());
        let unused: SmallVec<[bool; 8]> =
            (0..op.outputs.len()).map(|index| index >= shown).collect();
        let arrays = inputs.iter().map(|input| &input.array);
        Ok(untracked(eager::run(op, arrays, destinations, &unused, self.device)?))
    }

    fn record(
        self,
        op: &Arc<Op>,
        inputs: &[Tracked],
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        let _call = observe::in_call(Some(op));
        let origin = Origin::Operator(op.config.clone());
        if let Some(body) = op.differentiable_expansion() {
            let _span = profiler::span(op.config.name());
            let usage = self.usage(inputs, |index| op.config.mutates(index));
            let program = body.program(usage, op.mode, op.config.visible)?;
            return self.run(&program, origin, inputs, destinations);
        }
        let gradient = gradient_for(op, inputs);
        let sources = gradient.iter().flatten().flat_map(|gradient| &gradient.sources);
        let is_saved = |source| sources.clone().any(|&saved| saved == source);
        let kept = out_of_the_way(inputs, destinations, |index| is_saved(Source::Input(index)))?;
        let shown = op.config.visible.max(destinations.len());
        let unused: SmallVec<[bool; 8]> = (0..op.outputs.len())
            .map(|index| index >= shown && !is_saved(Source::Output(index)))
            .collect();
        let arrays = inputs.iter().map(|input| &input.array);
        let outputs = eager::run(op, arrays, destinations, &unused, self.device)?;
        Ok(recorded(origin, gradient, &kept, (outputs, op.config.visible), self.saving))
    }

    /// Runs a program as one node of the tape. It must have been compiled for this [use](Self::usage).
    pub fn run(
        self,
        program: &Arc<Program>,
        origin: Origin,
        inputs: &[Tracked],
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        let _call = observe::in_call(None);
        let (passes, count) = (program.passes()?, program.outputs.len());
        let kept = out_of_the_way(inputs, destinations, |_| program.roots.is_some())?;
        let arrays = kept.iter().map(|input| input.array.clone()).collect();
        let mut outputs = passes.forward.run(arrays, destinations, count, self.device)?;
        let Some(roots) = &program.roots else { return Ok(untracked(outputs)) };
        let visible = program.options.visible;
        let gradients = passes.backward.iter().chain([&roots.gradient]);
        let saved = Saved::new(gradients, &kept, (&outputs, visible), self.saving);
        outputs.truncate(count);
        let rule = Rule::Program { program: program.clone(), passes, saved };
        let operation = Operation::new(origin, rule, &kept, &outputs[..visible]);
        Ok(Operation { device: self.device, ..operation }.record(outputs))
    }

    pub(super) fn call_role(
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
    pub fn deliver(
        self,
        inputs: &[Tracked],
        unread: &[Tracked],
        results: Vec<Tracked>,
        destinations: &[Option<Array>],
    ) -> Result<Vec<Tracked>> {
        let unread = unread.iter().filter(|input| self.recording && input.needs_gradient());
        let unread: Vec<Entry> = unread.filter_map(|input| input.entry.clone()).collect();
        let mut taken: FxHashSet<usize> =
            inputs.iter().map(|input| input.array.storage_id()).collect();
        let deliver = |(index, result): (usize, &Tracked)| {
            let result = link(result.clone(), &unread, self.mode)?;
            match destinations.get(index).cloned().flatten() {
                None if taken.insert(result.array.storage_id()) => Ok(result),
                destination => self.call_role(role::COPY, &[result], destination),
            }
        };
        results.iter().enumerate().map(deliver).collect()
    }
}

pub(super) fn untracked(arrays: Vec<Array>) -> Vec<Tracked> {
    arrays.into_iter().map(Tracked::from).collect()
}

fn gradient_for(op: &Op, inputs: &[Tracked]) -> Option<Result<Arc<Gradient>>> {
    let wants =
        |(index, input): (usize, &Tracked)| input.needs_gradient() && !op.config.mutates(index);
    let wanted: SmallVec<[bool; 8]> = inputs.iter().enumerate().map(wants).collect();
    wanted.contains(&true).then(|| op.gradient(&wanted, &Label::default()))
}

/// Records a call that has run, if an input wants a gradient. `outputs` start with the visible ones.
fn recorded(
    origin: Origin,
    gradient: Option<Result<Arc<Gradient>>>,
    inputs: &[Tracked],
    (outputs, visible): (Vec<Array>, usize),
    saving: Saving,
) -> Vec<Tracked> {
    let Some(gradient) = gradient else { return untracked(outputs) };
    let saved = Saved::new(&gradient, inputs, (&outputs, visible), saving);
    let rule = Rule::Operator { gradient, saved };
    Operation::new(origin, rule, inputs, &outputs[..visible]).record(outputs)
}

/// Records `view` as the result of `op`, which does not run.
pub(super) fn record_view(op: &Op, source: &[Tracked], view: Array) -> Tracked {
    let origin = Origin::Operator(op.config.clone());
    recorded(origin, gradient_for(op, source), source, (vec![view], 1), Saving::default()).remove(0)
}

/// Makes `result` depend on `others` with a gradient of zero, where a recipe has not read them. A
/// backward pass then reaches their variables, and clears those gradients.
pub(super) fn link(result: Tracked, others: &[Entry], mode: Mode) -> Result<Tracked> {
    if others.is_empty() {
        return Ok(result);
    }
    let array = result.array.clone();
    let identity =
        eager::prepare(by_role(role::REINTERPRET)?, &[], mode, &[&array], &[Some(array.clone())])?;
    let linked =
        others.iter().map(|entry| Tracked { array: array.clone(), entry: Some(entry.clone()) });
    let inputs: Vec<Tracked> = std::iter::once(result).chain(linked).collect();
    let gradient = Some(identity.gradient(&[true], &Label::default()));
    Ok(recorded(Origin::Link, gradient, &inputs, (vec![array], 1), Saving::default()).remove(0))
}

/// The inputs, with copies of those that are needed later although the call overwrites them.
fn out_of_the_way<'a>(
    inputs: &'a [Tracked],
    destinations: &[Option<Array>],
    is_needed: impl Fn(usize) -> bool,
) -> Result<Cow<'a, [Tracked]>> {
    let (mut kept, written) = (Cow::Borrowed(inputs), destinations.iter().flatten());
    let classes: FxHashSet<usize> = written.clone().map(Array::alias_class).collect();
    for (index, Tracked { array, .. }) in inputs.iter().enumerate() {
        let may_overlap = classes.contains(&array.alias_class());
        if may_overlap && written.clone().any(|to| to.overlaps(array)) && is_needed(index) {
            kept.to_mut()[index].array = array.duplicate()?;
        }
    }
    Ok(kept)
}
