//! Runs operators and puts them on the tape.

use std::sync::Arc;

use remx_abi::{Device, Mode, Result, role};

use super::tape::{Origin, Rule};
use super::{Entry, Operation, Tracked};
use crate::array::Array;
use crate::caller::Caller;
use crate::eager;
use crate::graph::{Gradient, Graph, Source};
use crate::op::{Prepared, by_role};

/// Records a call that has run. `outputs` are the visible ones and then any others that it made.
pub(crate) fn record(
    origin: Origin,
    gradient: Option<Result<Arc<Gradient>>>,
    inputs: &[Tracked],
    outputs: Vec<Array>,
    visible: usize,
) -> Vec<Tracked> {
    let save = |&source| match source {
        Source::Input(index) => Some(inputs[index].array.clone()),
        Source::Output(index) => Some(outputs[index].clone()),
        Source::Head(_) => None,
    };
    let saved = sources(&gradient).iter().map(save).collect();
    let rule = gradient.map(|gradient| Rule::Recipe { gradient, saved });
    Operation::new(origin, rule, inputs, &outputs[..visible]).record(outputs)
}

/// Makes `result` depend on `others` with a gradient of zero, where a recipe has not read them. A
/// backward pass then reaches their variables, and clears those gradients.
pub(crate) fn link(result: Tracked, others: &[Entry], mode: Mode) -> Result<Tracked> {
    if others.is_empty() {
        return Ok(result);
    }
    let array = result.array.clone();
    let identity =
        eager::prepare(by_role(role::REINTERPRET)?, &[], mode, &[&array], &[Some(array.clone())])?;
    let linked =
        others.iter().map(|entry| Tracked { array: array.clone(), entry: Some(entry.clone()) });
    let inputs: Vec<Tracked> = std::iter::once(result).chain(linked).collect();
    Ok(record(Origin::Link, Some(identity.gradient(&[true])), &inputs, vec![array], 1).remove(0))
}

fn sources(gradient: &Option<Result<Arc<Gradient>>>) -> &[Source] {
    match gradient {
        Some(Ok(gradient)) => &gradient.sources,
        _ => &[],
    }
}

fn gradient_for(op: &Prepared, inputs: &[Tracked]) -> Option<Result<Arc<Gradient>>> {
    let wants =
        |(index, input): (usize, &Tracked)| input.needs_gradient() && !op.config.mutates(index);
    let wanted: Vec<bool> = inputs.iter().enumerate().map(wants).collect();
    wanted.contains(&true).then(|| op.gradient(&wanted))
}

/// Records `view` as the result of `op`, which does not run.
pub(crate) fn record_view(op: &Prepared, source: &[Tracked], view: Array) -> Tracked {
    record(Origin::Operator(op.config.clone()), gradient_for(op, source), source, vec![view], 1)
        .remove(0)
}

/// Runs and records `op`, and returns all of its outputs.
pub(crate) fn apply(
    op: &Prepared,
    inputs: &[Tracked],
    destinations: &[Option<Array>],
    device: Device,
) -> Result<Vec<Tracked>> {
    let overwritten =
        |input: &Tracked| destinations.iter().flatten().any(|to| to.overlaps(&input.array));
    if let Some(body) = op.differentiable_expansion() {
        let keep = |input: &Tracked| {
            if overwritten(input) { detached_copy(input) } else { Ok(input.clone()) }
        };
        let results = replay(&body.graph, inputs.iter().map(keep).collect::<Result<_>>()?, device)?;
        let is_read = body.graph.read_values();
        let unread =
            inputs.iter().zip(is_read).filter(|(_, is_read)| !is_read).map(|(input, _)| input);
        return Caller { mode: op.mode, device, recording: true }.deliver(
            inputs,
            unread,
            results,
            destinations,
        );
    }
    let gradient = gradient_for(op, inputs);
    let is_saved = |source| sources(&gradient).contains(&source);
    // An output that is a view of an input must not overwrite what the gradient needs.
    let keep = |(index, input): (usize, &Tracked)| match overwritten(input)
        && is_saved(Source::Input(index))
    {
        true => detached_copy(input),
        false => Ok(input.clone()),
    };
    let kept = inputs.iter().enumerate().map(keep).collect::<Result<Vec<_>>>()?;
    let shown = op.config.visible.max(destinations.len());
    let unused: Vec<bool> = (0..op.outputs.len())
        .map(|index| index >= shown && !is_saved(Source::Output(index)))
        .collect();
    let outputs =
        eager::run(op, inputs.iter().map(|input| &input.array), destinations, &unused, device)?;
    Ok(record(Origin::Operator(op.config.clone()), gradient, &kept, outputs, op.config.visible))
}

/// The same place on the tape, in memory of its own.
fn detached_copy(input: &Tracked) -> Result<Tracked> {
    Ok(Tracked { array: input.array.duplicate()?, entry: input.entry.clone() })
}

/// Runs and records each node of a graph.
pub(super) fn replay(graph: &Graph, inputs: Vec<Tracked>, device: Device) -> Result<Vec<Tracked>> {
    let mut values: Vec<Option<Tracked>> = inputs.into_iter().map(Some).collect();
    values.resize(graph.specs.len(), None);
    let read = |values: &[Option<Tracked>], list: &[usize]| -> Vec<Tracked> {
        list.iter()
            .map(|&value| values[value].clone().expect("a value is computed before it is read"))
            .collect()
    };
    for node in &graph.nodes {
        // A recipe may read hidden outputs.
        let places = vec![None; node.outputs.len()];
        let results = apply(&node.op, &read(&values, &node.inputs), &places, device)?;
        node.outputs.iter().zip(results).for_each(|(&value, result)| values[value] = Some(result));
    }
    Ok(read(&values, &graph.outputs))
}
