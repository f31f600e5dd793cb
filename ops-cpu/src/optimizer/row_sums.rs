//! Joins a sum over the last axes with the formula before it.

use remx_passes::{Graph, Match, Node, NodeId, Pattern};
use remx_sdk::expr::Formula;
use remx_sdk::{DType, Result};
use remx_tensor_spec::axes::Axes;

use super::f32_call;

/// Smaller sums are not worth compiling a formula for.
const LEAST_SUMMED: usize = 4096;
const SHORTEST_ROW: usize = 32;

/// If a node sums or averages over the last axes, what it divides by.
fn divisor(graph: &Graph, id: NodeId) -> Option<usize> {
    let axes: Axes = f32_call(graph, id, &graph[id].op)?;
    let data = graph.spec(graph[id].inputs[0]);
    let flags = axes.reduced(data.shape().len()).ok()?.into_iter().zip(data.shape());
    let length = data.size() / graph.spec(id).size();
    let suits = flags.filter(|(_, dim)| **dim > 1).map(|(is_reduced, _)| is_reduced).is_sorted()
        && data.size() >= LEAST_SUMMED
        && length >= SHORTEST_ROW;
    suits.then_some(if graph[id].op == "mean" { length } else { 1 })
}

pub fn fuse(graph: &mut Graph) -> Result<()> {
    let is_formula = |graph: &Graph, found: &Match| graph.f32_formula(found[0]).is_some();
    let pattern = Pattern::default()
        .maybe(|node: &Node| node.outputs.len() == 1)
        .when(is_formula)
        .then(["sum", "mean"])
        .when(|graph, found| divisor(graph, found[1]).is_some());
    for found in graph.matches(&pattern)? {
        let (sum, data) = (found[1], graph[found[1]].inputs[0]);
        let before = found.get(0).and_then(|id| graph.f32_formula(id));
        let node = match before {
            Some(formula) => Node::expression(&formula, graph[data.node].inputs.clone()),
            None => Node::expression(&Formula::trace(&[DType::F32], |x| vec![x[0]]), [data]),
        };
        let node = Node { op: "_cpu_row_sums".into(), ..node.with_origin_of(&graph[sum]) }
            .with_attr("shape", graph.shape(data))
            .with_attr("divisor", divisor(graph, sum));
        graph.fuse(found.nodes(), node);
    }
    graph.tidy()
}
