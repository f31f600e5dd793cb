//! Gives the formulas that scale numbers to bytes a kernel of their own, which also joins them.

use remx_nn_spec::integer::saturate;
use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::expr::Formula;
use remx_sdk::{DType, Result, axis_index};
use remx_tensor_spec::parts::Concat;

use super::is_f32;

/// The numbers and their factor, if the node is such a formula.
fn rescaling(graph: &Graph, id: NodeId) -> Option<[Entry; 2]> {
    let &[numbers, factor] = &graph[id].inputs[..] else { return None };
    let dtype =
        graph[id].outputs.first()?.dtype.filter(|it| [DType::I8, DType::U8].contains(it))?;
    let formula = graph.f32_formula(id)?;
    let suits = graph.has_elements_of(numbers, &[DType::I8, DType::U8, DType::F32])
        && graph.shape(numbers) == graph.shape(id)
        && is_f32(graph, factor)
        && graph.spec(factor).size() == 1
        && *formula == Formula::trace(&[DType::F32; 2], |x| vec![saturate(x[0] * x[1], dtype)]);
    suits.then_some([numbers, factor])
}

fn call(parts: &[[Entry; 2]], rows: usize) -> Node {
    let node = Node::new("_cpu_rescale", "").with_attr("parts", parts.len());
    node.with_attr("rows", rows).with_inputs(parts.as_flattened().iter().copied())
}

/// The call for a `Concat` whose parts are all rescaled.
fn joined(graph: &Graph, id: NodeId) -> Option<Node> {
    let Concat { dim, .. } = graph[id].call_of("Concat")?;
    let shape = graph.shape(id)?;
    let part = |&part: &Entry| {
        rescaling(graph, part.node).filter(|_| graph.dtype(part) == graph.dtype(id))
    };
    let parts: Vec<_> = graph[id].inputs.iter().map(part).collect::<Option<_>>()?;
    Some(call(&parts, shape[..axis_index(dim, shape.len()).ok()?].iter().product()))
}

pub fn make_kernels(graph: &mut Graph) -> Result<()> {
    let may_move = !graph.nodes().iter().any(Node::is_barrier);
    // Backwards, so that a `Concat` still finds its formulas.
    for id in graph.ids().rev() {
        let alone = rescaling(graph, id).map(|part| call(&[part], 1));
        if let Some(node) = alone.or_else(|| joined(graph, id).filter(|_| may_move)) {
            graph.fuse([id], node);
        }
    }
    graph.tidy()
}
