//! Gradients of recorded arrays.

use std::sync::atomic::Ordering::Relaxed;

use remx_abi::{Result, Spec, Tuple, ensure, error, role};

use super::caller::record_view;
use super::pass::{Afterwards, Pass, RELEASED, Seed};
use super::tape::Key;
use super::variable::end_step;
use super::{Caller, Entry, NdArray, Tracked};
use crate::array::Array;
use crate::graph::eager;
use crate::operator::by_role;

/// An output, and its gradient. None stands for ones.
pub type Head<'a> = (&'a NdArray, Option<&'a NdArray>);

fn start(heads: &[Head], retain: bool, create_graph: bool, only: Option<&[Key]>) -> Result<Pass> {
    let seed = |&(output, given): &Head| -> Result<Seed> {
        let Tracked { array, entry } = output.tracked()?;
        let entry = entry.ok_or_else(|| error!("cannot differentiate an array that is not in a computational graph. Compute it under autograd.record(). {RELEASED}"))?;
        let given = given.filter(|given| given.get().is_some());
        Ok((array, entry, given.map(|given| given.operand(create_graph)).transpose()?))
    };
    let afterwards = if retain { Afterwards::Retain } else { Afterwards::Release };
    Pass::start(heads.iter().map(seed).collect::<Result<_>>()?, afterwards, create_graph, only)
}

/// Stores the gradient of every variable that the heads depend on, as that variable requests.
pub fn backward(heads: &[Head], retain: bool, create_graph: bool) -> Result<()> {
    let pass = start(heads, retain, create_graph, None)?;
    ensure!(
        !pass.nodes.is_empty(),
        "no input of the computational graph requires a gradient; call attach_grad first"
    );
    end_step();
    store_gradients(pass)
}

/// An executor's backward pass, which can be repeated. The `variables` that it does not reach get zeros.
pub(crate) fn backward_into(
    variables: &[Tracked],
    heads: impl Iterator<Item = (Tracked, Option<Array>)>,
) -> Result<()> {
    let seed = |(Tracked { array, entry }, given): (Tracked, Option<Array>)| {
        Some((array, entry?, given.map(Tracked::from)))
    };
    let mut pass = Pass::start(heads.filter_map(seed).collect(), Afterwards::Follow, false, None)?;
    let nodes = variables.iter().flat_map(|variable| &variable.entry).map(|entry| &entry.node);
    pass.nodes.extend(nodes.map(|node| (node.number, node.clone())));
    store_gradients(pass)
}

fn store_gradients(mut pass: Pass) -> Result<()> {
    pass.copy_heads_that_are_buffers()?;
    pass.find_direct_buffers()?;
    pass.run()?;
    for node in pass.nodes.values() {
        if let Some(variable) = node.variable() {
            let total = pass.totals.remove(&(node.number, 0));
            variable.request.store(total.as_ref().map(|total| &total.array), &variable.gradient)?;
            variable.is_fresh.store(true, Relaxed);
        }
    }
    Ok(())
}

/// Returns the gradients of `variables`, which may be any recorded arrays, and stores none.
pub fn gradients(
    heads: &[Head],
    variables: &[&NdArray],
    retain: bool,
    create_graph: bool,
) -> Result<Vec<NdArray>> {
    let key = |(index, variable): (usize, &&NdArray)| {
        let entry = variable.entry().filter(|entry| entry.node.needs_gradient());
        let missing = || error!("variable {index} has no gradient; call attach_grad on it");
        entry.as_ref().map(Entry::key).ok_or_else(missing)
    };
    let keys = variables.iter().enumerate().map(key).collect::<Result<Vec<_>>>()?;
    let mut pass = start(heads, retain, create_graph, Some(&keys))?;
    if let Some(index) = keys.iter().position(|(number, _)| !pass.nodes.contains_key(number)) {
        return Err(error!(
            "cannot differentiate with respect to variable {index}: no output depends on it"
        ));
    }
    end_step();
    pass.run()?;
    let result = |(variable, key): (&&NdArray, &Key)| {
        let variable = variable.array()?;
        let Some(total) = pass.totals.get(key) else {
            return Array::zeros(&variable.spec(), variable.device()).map(Tracked::from);
        };
        if total.array.is_spare() && total.array.device() == variable.device() {
            return Ok(total.clone());
        }
        let copy =
            Array::with_storage(&variable.spec(), total.array.storage_kind(), variable.device())?;
        pass.apply(role::COPY, std::slice::from_ref(total), Some(copy))
    };
    let finish =
        |result: Tracked| NdArray::from(if create_graph { result.or_constant() } else { result });
    variables.iter().zip(&keys).map(|pair| result(pair).map(finish)).collect()
}

/// A gradient that a user gave for an output, in that output's shape and type. It stays on the tape.
pub(super) fn fit(mut head: Tracked, output: &Spec, caller: Caller) -> Result<Tracked> {
    let (has, needs) = (Tuple(head.array.shape()), Tuple(output.shape()));
    ensure!(
        head.array.size() == output.size(),
        "the head gradient has shape {has}, but its output has shape {needs}"
    );
    if head.array.shape() != output.shape() {
        let (view, source) = (head.array.view(0, output.shape())?, [head]);
        let places = [Some(view.clone())];
        let op = eager::prepare(by_role(role::REINTERPRET)?, &[], caller.mode, &source, &places)?;
        head = record_view(&op, &source, view);
    }
    if head.array.dtype() == output.dtype() {
        return Ok(head);
    }
    caller.call_role(role::COPY, &[head], Some(Array::for_spec(output, caller.device)?))
}
