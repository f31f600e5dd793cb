//! Asks a callback about the storage of an operator's arrays.

use std::sync::OnceLock;

use remx_sdk::prelude::*;
use remx_sdk::{Port, StorageKind};

/// Keeps the answer for dense inputs, so that the callback is asked about those only once.
#[derive(Default)]
pub struct StorageRule {
    for_dense: OnceLock<Result<Option<Vec<StorageKind>>>>,
}

impl StorageRule {
    /// As [`Operator::storage`]. `ask` completes a list in the order of `ports`, if it can.
    pub fn apply(
        &self,
        ports: &[Port],
        (inputs, outputs): (&[StorageKind], &mut [StorageKind]),
        ask: impl FnOnce(&mut [StorageKind]) -> Result<bool>,
    ) -> Result<bool> {
        let is_dense = !inputs.iter().any(|kind| kind.is_sparse());
        let known = self.for_dense.get().filter(|_| is_dense).cloned();
        let answer = known.unwrap_or_else(|| answer(ports, inputs, ask));
        if is_dense {
            self.for_dense.get_or_init(|| answer.clone());
        }
        Ok(answer?.map(|kinds| outputs.copy_from_slice(&kinds)).is_some())
    }

    /// The host leaves it to the kernel to report that dense inputs were refused.
    pub fn check(&self, call: &Call) -> Result<()> {
        let is_dense = || !(0..call.input_count()).any(|index| call.is_sparse(In(index)));
        match self.for_dense.get() {
            Some(Err(refusal)) if is_dense() => Err(refusal.clone()),
            _ => Ok(()),
        }
    }
}

/// The storage of the outputs.
fn answer(
    ports: &[Port],
    inputs: &[StorageKind],
    ask: impl FnOnce(&mut [StorageKind]) -> Result<bool>,
) -> Result<Option<Vec<StorageKind>>> {
    let given =
        |&port: &Port| if let In(index) = port { inputs[index] } else { StorageKind::DENSE };
    let mut kinds: Vec<_> = ports.iter().map(given).collect();
    if !ask(&mut kinds)? {
        return Ok(None);
    }
    let mut outputs = Vec::new();
    for (port, kind) in ports.iter().zip(kinds) {
        match port {
            Out(_) => outputs.push(kind),
            In(_) => ensure!(
                kind == given(port) || kind == StorageKind::UNKNOWN,
                "it infers {kind} storage for an array that is {}",
                given(port)
            ),
        }
    }
    Ok(Some(outputs))
}
