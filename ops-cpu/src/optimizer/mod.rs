//! Rewrites each graph before it is planned. Every pass takes time in proportion to the nodes.

mod constants;
mod fusion;
mod graph;
mod integers;
mod layers;
mod layout;
mod normalization;

use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::{Result, register};

use self::graph::Graph;

register!(|offers| offers.optimizer::<Passes>("cpu"));

struct Passes;

impl Optimizer for Passes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        let mut graph = Graph::new(flat);
        integers::make_layers(&mut graph);
        layers::absorb_followers(&mut graph);
        normalization::lower(&mut graph);
        layout::put_channels_last(&mut graph);
        constants::mark(&mut graph);
        fusion::fuse_formulas(&mut graph);
        Ok(graph.finish())
    }
}
