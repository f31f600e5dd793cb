//! The operators that exist for sparse arrays alone.

mod edges;
mod embedding;
mod retain;
mod sample;
mod scatter;
mod square_sum;
mod subgraph;

use remx_sdk::StorageKind;
use remx_sdk::prelude::*;

use crate::arrays::{CSR, DENSE};

/// For a storage rule: the first `count` inputs are CSR matrices, and the others are dense.
fn require_csr(inputs: &[StorageKind], count: usize) -> Result<bool> {
    for (index, &kind) in inputs.iter().enumerate() {
        let needed = if index < count { CSR } else { DENSE };
        ensure!(kind == needed, "input {index} must be a {needed} array, not a {kind} one");
    }
    Ok(true)
}

/// Checks that each of the `indices` that the input `name` holds is below `limit`.
fn check_indices(name: &str, indices: &[i64], limit: usize) -> Result<()> {
    match indices.iter().find(|&&index| index as usize >= limit) {
        Some(index) => bail!("{name} holds {index}, which is out of range for a length of {limit}"),
        None => Ok(()),
    }
}

fn number_outputs(signature: &mut Signature, count: usize) {
    if count > 1 {
        signature.set_outputs((0..count).map(|index| format!("output{index}")));
    }
}
