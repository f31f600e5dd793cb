//! Gives the formulas that scale numbers to bytes a kernel of their own, which also joins them.

use remx_nn_spec::integer::saturate;
use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Params, Result, axis_index};

use super::is_f32;

/// A `Concat` that another pass has made does not state its count.
#[derive(Params)]
struct Concat {
    #[param(default = 1)]
    dim: i32,
}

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

fn behind_views(graph: &Graph, entry: Entry) -> Entry {
    let node = &graph[entry.node];
    let is_view = node.traits().has(Traits::SAME_BYTES) && entry.output == 0;
    let viewed = node.inputs.first().filter(|&&it| is_view && graph.spec(it) == graph.spec(entry));
    viewed.map_or(entry, |&viewed| behind_views(graph, viewed))
}

/// The call for a `Concat` whose parts are all rescaled.
fn joined(graph: &Graph, id: NodeId) -> Option<Node> {
    let Concat { dim } = graph[id].call_of("Concat")?;
    let shape = graph.shape(id)?;
    let part = |&part: &Entry| {
        rescaling(graph, behind_views(graph, part).node)
            .filter(|_| graph.dtype(part) == graph.dtype(id))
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
