//! Runs operators and puts them on the tape.

use std::borrow::Cow;
use std::sync::Arc;

use remx_abi::{Mode, Result, role};

use super::tape::{Origin, Rule};
use super::{Entry, Operation, Tracked};
use crate::array::Array;
use crate::caller::Caller;
use crate::eager;
use crate::graph::{Gradient, Graph, Labels, Source};
use crate::op::{Prepared, by_role};

/// Records a call that has run, if an input wants a gradient. `outputs` are the visible ones and
/// then any others that it made.
pub(crate) fn record(
    origin: Origin,
    gradient: Option<Result<Arc<Gradient>>>,
    inputs: &[Tracked],
    (outputs, visible): (Vec<Array>, usize),
    labels: Labels,
) -> Vec<Tracked> {
    let Some(gradient) = gradient else { return outputs.into_iter().map(Tracked::from).collect() };
    let saved = gradient.as_ref().map(|gradient| gradient.save(inputs, &outputs, visible, labels));
    let rule = Rule::Recipe { saved: saved.unwrap_or_default(), gradient };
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
    let gradient = Some(identity.gradient(&[true]));
    Ok(record(Origin::Link, gradient, &inputs, (vec![array], 1), Labels::default()).remove(0))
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
    let origin = Origin::Operator(op.config.clone());
    record(origin, gradient_for(op, source), source, (vec![view], 1), Labels::default()).remove(0)
}

/// Runs and records `op`, and returns all of its outputs.
pub(crate) fn apply(
    op: &Prepared,
    inputs: &[Tracked],
    destinations: &[Option<Array>],
    caller: Caller,
) -> Result<Vec<Tracked>> {
    if let Some(body) = op.differentiable_expansion() {
        let kept = out_of_the_way(inputs, destinations, |_| true)?;
        let results = replay(&body.graph, kept.into_owned(), caller)?;
        let is_read = body.graph.read_values();
        let unread =
            inputs.iter().zip(is_read).filter(|(_, is_read)| !is_read).map(|(input, _)| input);
        return caller.deliver(inputs, unread, results, destinations);
    }
    let gradient = gradient_for(op, inputs);
    let is_saved = |source| sources(&gradient).contains(&source);
    let kept = out_of_the_way(inputs, destinations, |index| is_saved(Source::Input(index)))?;
    let shown = op.config.visible.max(destinations.len());
    let unused: Vec<bool> = (0..op.outputs.len())
        .map(|index| index >= shown && !is_saved(Source::Output(index)))
        .collect();
    let arrays = inputs.iter().map(|input| &input.array);
    let outputs =
        (eager::run(op, arrays, destinations, &unused, caller.device)?, op.config.visible);
    Ok(record(Origin::Operator(op.config.clone()), gradient, &kept, outputs, caller.labels))
}

/// The inputs, with copies of those that are needed later although the call overwrites them.
pub(crate) fn out_of_the_way<'a>(
    inputs: &'a [Tracked],
    destinations: &[Option<Array>],
    is_needed: impl Fn(usize) -> bool,
) -> Result<Cow<'a, [Tracked]>> {
    let mut kept = Cow::Borrowed(inputs);
    for (index, Tracked { array, .. }) in inputs.iter().enumerate() {
        if destinations.iter().flatten().any(|to| to.overlaps(array)) && is_needed(index) {
            kept.to_mut()[index].array = array.duplicate()?;
        }
    }
    Ok(kept)
}

/// Runs and records each node of a graph.
pub(super) fn replay(graph: &Graph, inputs: Vec<Tracked>, caller: Caller) -> Result<Vec<Tracked>> {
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
        let results = caller.call(&node.op, &read(&values, &node.inputs), &places)?;
        node.outputs.iter().zip(results).for_each(|(&value, result)| values[value] = Some(result));
    }
    Ok(read(&values, &graph.outputs))
}
