//! A recorded call on another framework's memory, which that framework guards against writes.

use remx_abi::{Result, ensure};
use remx_registry::Slot;
use rustc_hash::FxHashSet;

use super::invoke::invoke_saving;
use super::{NdArray, Reach, Request, Tracked};
use crate::array::Array;
use crate::graph::{Op, Saving};

/// What a call has done with an operand, as bits.
pub struct Use;

impl Use {
    /// Its gradient reads it.
    pub const SAVED: u32 = 1;
    pub const CHANGED: u32 = 2;
    /// A gradient flows back through it.
    pub const DIFFERENTIABLE: u32 = 4;
}

/// As [`invoke`](super::invoke), but the tape copies nothing. The `wanted` inputs become variables for
/// [`gradients`](super::gradients). It also returns the [`Use`] of each input and then of each output.
pub fn invoke_borrowing(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    inputs: &[&NdArray],
    wanted: &[bool],
) -> Result<(Vec<NdArray>, Vec<u32>)> {
    ensure!(inputs.len() == wanted.len(), "each input needs a flag");
    for (input, _) in inputs.iter().zip(wanted).filter(|(_, wanted)| **wanted) {
        // The gradients are returned and never stored, so an empty buffer will do.
        let array = input.array()?;
        let buffer = Array::allocate(&[0], array.dtype(), array.device())?;
        input.receive(Tracked::variable(array, buffer, Request::Add));
    }
    let mut mutated = Vec::new();
    let inspect = |op: &Op| mutated.clone_from(&op.config.mutated);
    let outputs = invoke_saving(slot, attrs, inputs, &[], Saving::Nothing, inspect)?;
    let saved = saved_for(&outputs)?;
    let use_of = |(index, operand): (usize, &NdArray)| {
        let (array, bit) = (operand.array()?, |holds: bool, bit| if holds { bit } else { 0 });
        Ok(bit(saved.iter().any(|saved| saved.overlaps(&array)), Use::SAVED)
            | bit(mutated.contains(&index), Use::CHANGED)
            | bit(
                operand.reach() > Reach::Nothing && array.dtype().is_float(),
                Use::DIFFERENTIABLE,
            ))
    };
    let uses = inputs.iter().copied().chain(&outputs).enumerate().map(use_of);
    let uses = uses.collect::<Result<_>>()?;
    Ok((outputs, uses))
}

/// All that the tape keeps for the gradients of these arrays.
fn saved_for(outputs: &[NdArray]) -> Result<Vec<Array>> {
    let mut pending: Vec<_> = outputs.iter().filter_map(NdArray::entry).collect();
    let (mut seen, mut arrays) = (FxHashSet::default(), Vec::new());
    while let Some(entry) = pending.pop() {
        if let Some(operation) = entry.node.operation().filter(|_| seen.insert(entry.node.number)) {
            for array in operation.rule.saved().iter().flat_map(|saved| saved.arrays()) {
                arrays.push(array?);
            }
            pending.extend(operation.inputs.iter().flatten().cloned());
        }
    }
    Ok(arrays)
}
