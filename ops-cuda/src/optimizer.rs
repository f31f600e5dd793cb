//! Fuses chains of formulas, which batch normalization with fixed statistics joins.

use remx_nn_passes::{normalization, packing};
use remx_passes::Graph;
use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::{DType, Result, register};

const FLOATS: &[DType] = &[DType::F32, DType::F16, DType::BF16];

register!(|offers| offers.optimizer::<Passes>("gpu"));

struct Passes;

impl Optimizer for Passes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        Graph::optimize(flat, |graph| {
            packing::cancel(graph)?;
            normalization::lower(graph, FLOATS)?;
            graph.fuse_formulas(FLOATS)
        })
    }
}
