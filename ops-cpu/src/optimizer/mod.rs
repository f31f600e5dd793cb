//! Rewrites each graph before it is planned. Every pass takes time in proportion to the nodes, and
//! leaves the graph tidy.

mod batch_norm;
mod bfloat16;
mod byte_steps;
mod constants;
mod formulas;
mod group_norm;
mod integers;
mod layers;
mod layout;
mod nhwc_calls;
mod products;
mod prologues;
mod row_sums;
mod sampling;
mod widened;

use remx_nn_passes::{normalization, packing};
use remx_passes::{Entry, Graph, NodeId};
use remx_sdk::optimizer::{FlatGraph, NewGraph, Optimizer};
use remx_sdk::{DType, Params, Result, register};

register!(|offers| offers.optimizer::<Passes>("cpu"));

struct Passes;

impl Optimizer for Passes {
    fn optimize(flat: &FlatGraph) -> Result<NewGraph> {
        Graph::optimize(flat, |graph| {
            packing::cancel(graph)?;
            products::fuse(graph)?;
            integers::make_layers(graph)?;
            bfloat16::widen(graph)?;
            layers::fuse_epilogues(graph)?;
            normalization::lower(graph, &[DType::F32])?;
            layout::put_channels_last(graph)?;
            batch_norm::fuse_epilogues(graph)?;
            group_norm::save_statistics(graph);
            sampling::skip_unread_pixels(graph)?;
            constants::mark(graph);
            bfloat16::narrow(graph)?;
            graph.fuse_formulas(&[DType::F32])?;
            byte_steps::make_kernels(graph)?;
            row_sums::fuse(graph)?;
            formulas::fuse_epilogues(graph)?;
            widened::join(graph)?;
            prologues::fuse(graph)
        })
    }
}

/// Whether it is float32, and not empty.
fn is_f32(graph: &Graph, entry: impl Into<Entry>) -> bool {
    graph.has_elements_of(entry, &[DType::F32])
}

/// The parameters of a call of our own operator `op`, if each operand [`is_f32`].
fn f32_call<P: Params>(graph: &Graph, id: NodeId, op: &str) -> Option<P> {
    graph[id].call_of(op).filter(|_| graph.operands(id).all(|entry| is_f32(graph, entry)))
}
