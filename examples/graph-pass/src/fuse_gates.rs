//! A fusing pass: `sigmoid(gate) * data` becomes one call of `gated`.
use remx_passes::{Graph, Node, Pattern};
use remx_sdk::prelude::*;

#[operator]
fn gated(gate: Expr, data: Expr) -> Expr {
    gate.sigmoid() * data
}

register!(|offers| offers.graph_pass("fuse_gates", Graph::pass(fuse_gates)));

fn fuse_gates(graph: &mut Graph) -> Result<()> {
    for found in graph.matches(&Pattern::new("sigmoid").then("elemwise_mul").at_any_input())? {
        let data = graph[found[1]].inputs.iter().filter(|input| input.node != found[0]);
        let inputs = graph[found[0]].inputs.iter().chain(data).copied();
        graph.fuse(found.nodes(), Node::new("gated", "").with_inputs(inputs));
    }
    Ok(())
}
