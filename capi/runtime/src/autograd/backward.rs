//! Gradients of recorded arrays.

use std::sync::atomic::Ordering::Relaxed;

use remx_abi::{Result, Spec, Tuple, ensure, error, role};

use super::pass::Pass;
use super::record::record_view;
use super::tape::Key;
use super::{Entry, Tracked};
use crate::array::Array;
use crate::caller::Caller;
use crate::eager;
use crate::handle::NdArray;
use crate::op::by_role;

/// An output, and its gradient. None stands for ones.
pub type Head<'a> = (&'a NdArray, Option<&'a NdArray>);

/// Stores the gradient of every variable that the heads depend on, as that variable requests.
pub fn backward(heads: &[Head], retain: bool, create_graph: bool) -> Result<()> {
    let mut pass = Pass::start(heads, retain, create_graph, None)?;
    pass.copy_heads_that_are_buffers()?;
    if !create_graph {
        pass.find_direct_buffers()?;
    }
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
    let mut pass = Pass::start(heads, retain, create_graph, Some(&keys))?;
    if let Some(index) = keys.iter().position(|(number, _)| !pass.nodes.contains_key(number)) {
        return Err(error!(
            "cannot differentiate with respect to variable {index}: no output depends on it"
        ));
    }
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

/// The gradient of each of some variables, or none for zero. The tape stays as it is.
pub(crate) fn gradients_or_zero(
    heads: &[Head],
    variables: &[&Entry],
) -> Result<Vec<Option<Array>>> {
    let keys: Vec<Key> = variables.iter().map(|entry| entry.key()).collect();
    let mut pass = Pass::start(heads, true, false, Some(&keys))?;
    pass.run()?;
    Ok(keys.iter().map(|key| Some(pass.totals.remove(key)?.array)).collect())
}

/// A gradient that a user gave for an output, in that output's shape and type.
pub(crate) fn fit_head(head: Array, output: &Spec) -> Result<Array> {
    let caller = Caller::for_gradients(head.result_device(), false);
    Ok(fit(head.into(), output, caller)?.array)
}

/// As [`fit_head`], and it stays on the tape.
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
