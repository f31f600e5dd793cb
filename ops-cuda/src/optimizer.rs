//! Fuses chains of formulas, with the passes that the CPU backend uses.

use std::convert::Infallible;

use remx_fusion::fuse_formulas;
use remx_fusion::graph::{Graph, Op};
use remx_fusion::normalization::{self, Normalization};
use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::{DType, Result, register};

register!(|offers| offers.optimizer::<Passes>("gpu"));

struct Passes;

impl Optimizer for Passes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        let mut graph = Graph::<Infallible>::new(flat, &[DType::F32, DType::F16, DType::BF16]);
        let reads = graph.read_counts();
        for place in 0..graph.nodes.len() {
            if let Some(fixed) = Normalization::of(&graph, &graph.nodes[place], &reads) {
                graph.nodes[place].op = Op::Normalization(fixed);
            }
        }
        normalization::lower(&mut graph);
        fuse_formulas(&mut graph, None);
        Ok(graph.finish())
    }
}
