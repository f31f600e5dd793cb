//! Gives the steps between int8 layers kernels that work on bytes.

use remx_nn_spec::integer::saturate;
use remx_nn_spec::{PoolType, Pooling, PoolingGeometry};
use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Params, Result, axis_index};

use super::is_f32;
use crate::convolution::bytes::images::POOLED_CHANNELS;

const BYTES: &[DType] = &[DType::I8, DType::U8];

/// A `Concat` that another pass has made does not state its count.
#[derive(Params)]
struct Concat {
    #[param(default = 1)]
    dim: i32,
}

/// The numbers and their factor, if the node is such a formula.
fn rescaling(graph: &Graph, id: NodeId) -> Option<[Entry; 2]> {
    let &[numbers, factor] = &graph[id].inputs[..] else { return None };
    let dtype = graph[id].outputs.first()?.dtype.filter(|it| BYTES.contains(it))?;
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

/// The call for a formula that only brings the maxima of bytes back from float32.
fn max_pooling(graph: &Graph, id: NodeId) -> Option<Node> {
    let &[floats] = &graph[id].inputs[..] else { return None };
    let pooling = &graph[behind_views(graph, floats).node];
    let params: Pooling = pooling.call_of("_cpu_int8_pooling")?;
    let (data, formula) = (graph.spec(pooling.inputs[0]), graph.f32_formula(id)?);
    let PoolingGeometry { lanes, axes, .. } = params.geometry(data.shape()).ok()?;
    let suits = params.pool_type == PoolType::Max
        && lanes >= POOLED_CHANNELS
        && data.shape().len() == 4
        && axes.iter().all(|axis| (0..axis.output).all(|i| !axis.covered(i).is_empty()))
        && (graph.dtype(id), graph.shape(id)) == (Some(data.dtype()), graph.shape(floats))
        && *formula == Formula::trace(&[DType::F32], |x| vec![saturate(x[0], data.dtype())]);
    let call = Node::new("_cpu_int8_max_pooling", "").with_inputs(pooling.inputs.clone());
    suits.then(|| Node { attrs: pooling.attrs.clone(), ..call })
}

#[derive(Params)]
struct Transpose {
    axes: Vec<usize>,
}

fn interleaving(graph: &Graph, id: NodeId) -> Option<Node> {
    let (Transpose { axes }, &data) = (graph[id].call_of("transpose")?, graph[id].inputs.first()?);
    let suits =
        axes == [0, 2, 3, 1] && graph.has_elements_of(data, BYTES) && graph.shape(data)?[1] == 3;
    suits.then(|| Node::new("_cpu_int8_interleave_colours", "").with_inputs([data]))
}

pub fn make_kernels(graph: &mut Graph) -> Result<()> {
    let may_move = !graph.nodes().iter().any(Node::is_barrier);
    // Backwards, so that a `Concat` still finds its formulas.
    for id in graph.ids().rev() {
        let alone =
            rescaling(graph, id).map(|part| call(&[part], 1)).or_else(|| interleaving(graph, id));
        let fused = || joined(graph, id).or_else(|| max_pooling(graph, id)).filter(|_| may_move);
        if let Some(node) = alone.or_else(fused) {
            graph.fuse([id], node);
        }
    }
    graph.tidy()
}
