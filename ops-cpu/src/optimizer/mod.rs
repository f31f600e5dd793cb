//! Rewrites each graph before it is planned. Every pass takes time in proportion to the nodes.

mod constants;
mod graph;
mod integers;
mod layers;
mod layout;
mod sampling;
mod widened;

use remx_fusion::{fuse_formulas, normalization};
use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::{DType, Result, register};

use self::graph::Graph;

register!(|offers| offers.optimizer::<Passes>("cpu"));

struct Passes;

impl Optimizer for Passes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        let mut graph = Graph::new(flat, &[DType::F32]);
        integers::make_layers(&mut graph);
        layers::absorb_followers(&mut graph);
        normalization::lower(&mut graph);
        layout::put_channels_last(&mut graph);
        sampling::skip_unread_pixels(&mut graph);
        constants::mark(&mut graph);
        widened::join(&mut graph);
        fuse_formulas(&mut graph, Some("_cpu_row_sums"));
        Ok(graph.finish())
    }
}
