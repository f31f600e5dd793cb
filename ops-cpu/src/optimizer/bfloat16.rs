//! Predictions in bfloat16. Their convolutions, and the steps between those, first become float32,
//! which the other passes fuse and lay out. Then the fused layers go back to multiplying in bfloat16.

use std::collections::{HashMap, HashSet};

use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, Node, NodeId, Reads};
use remx_sdk::expr::{Formula, Primitive};
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Result, Spec};

use super::layers::FusedLayer;
use crate::kernels::level;
use crate::low_precision::Multiplier;

/// The name of a node that widens the weights of a layer which the user has asked to be in bfloat16.
const WIDENED_WEIGHTS: &str = "bfloat16 weights";

fn is_bfloat16(graph: &Graph, entry: impl Into<Entry>) -> bool {
    graph.has_elements_of(entry, &[DType::BF16])
}

fn conversion(graph: &Graph, entry: Entry, dtype: DType) -> Node {
    let (own, formula) = (graph.spec(entry), Formula::trace(&[DType::F32], |x| vec![x[0]]));
    Node::expression(&formula, [entry]).with_outputs([Spec::new(own.shape(), dtype)])
}

/// The value of type `dtype` that `entry` only converts or copies.
fn source(graph: &Graph, entry: Entry, dtype: DType) -> Option<Entry> {
    let node = &graph[entry.node];
    let input = match node.traits().has(Traits::SAME_BYTES) && entry.output == 0 {
        true => 0,
        false => match graph.f32_formula(entry.node)?.terms() {
            [term] if term.primitive == Primitive::INPUT => term.operands[0] as usize,
            _ => return None,
        },
    };
    let from = *node.inputs.get(input)?;
    (graph.dtype(from) == Some(dtype) && graph.shape(from) == graph.shape(entry)).then_some(from)
}

/// Whether the node can be done in float32 by the passes for images, once an input has been widened.
fn follows_images(graph: &Graph, id: NodeId, reads: &Reads) -> bool {
    let node = &graph[id];
    let is_formula = graph.f32_formula(id).is_some();
    (is_formula || ["BatchNorm", "Pooling", "Concat"].contains(&node.op.as_str()))
        && node.is_bundled()
        && is_bfloat16(graph, id)
        && graph.operands(id).all(|it| graph.has_elements_of(it, &[DType::BF16, DType::F32]))
        && graph.outputs_of(id).skip(1).all(|statistic| reads[statistic] == 0)
}

fn is_convolution(graph: &Graph, id: NodeId) -> bool {
    graph[id].call_of::<spec::Convolution>("Convolution").is_some_and(|params| {
        graph.operands(id).all(|operand| is_bfloat16(graph, operand))
            && FusedLayer::can_convolve(&params, graph.spec(graph[id].inputs[0]).shape())
    })
}

/// A value is rounded only where it leaves the widened nodes, as if it had stayed in a register.
pub fn widen(graph: &mut Graph) -> Result<()> {
    let is_fixed = |node: &Node| node.is_barrier() || node.is_training();
    if !graph.ids().any(|id| is_convolution(graph, id)) || graph.nodes().iter().any(is_fixed) {
        return Ok(());
    }
    let (reads, mut widened) = (graph.reads(), HashMap::<Entry, Entry>::new());
    for id in graph.ids() {
        let has_source =
            |output| Some((output, *widened.get(&source(graph, output, DType::BF16)?)?));
        if let Some((copy, wide)) =
            graph.outputs_of(id).take(1).filter(|&it| is_bfloat16(graph, it)).find_map(has_source)
        {
            widened.insert(copy, wide);
            continue;
        }
        let is_layer = is_convolution(graph, id);
        let follows = graph[id].inputs.iter().any(|input| widened.contains_key(input));
        if !(is_layer || follows && follows_images(graph, id, &reads)) {
            continue;
        }
        let mut node = match graph.f32_formula(id) {
            Some(formula) => Node::expression(&formula, graph[id].inputs.clone())
                .with_outputs(graph[id].outputs.clone()),
            None => graph[id].clone(),
        };
        for (index, input) in node.inputs.iter_mut().enumerate() {
            let name = if is_layer && index == 1 { WIDENED_WEIGHTS } else { "" };
            let unrounded = || source(graph, *input, DType::F32).filter(|_| is_layer && index == 0);
            *input =
                match widened.get(input).copied().or_else(unrounded).filter(|_| name.is_empty()) {
                    Some(wide) => wide,
                    None if !is_bfloat16(graph, *input) => *input,
                    None => graph
                        .add(Node { name: name.into(), ..conversion(graph, *input, DType::F32) })
                        .into(),
                };
        }
        node.outputs.iter_mut().for_each(|output| output.dtype = Some(DType::F32));
        let wide = graph.add_in_place_of(id, node).into();
        graph.fuse([id], conversion(graph, wide, DType::BF16));
        widened.insert(id.into(), wide);
    }
    graph.tidy()
}

/// The layer in bfloat16, with its inputs as they are.
fn layer(graph: &Graph, id: NodeId) -> Option<Node> {
    let (old, mut inputs) = (&graph[id], graph[id].inputs.clone());
    let (node, op) = if let Some(layer) = FusedLayer::of(old) {
        let marked = &graph[inputs[1].node];
        layer
            .convolution
            .as_ref()
            .filter(|(_, groups)| *groups == 1 && marked.name == WIDENED_WEIGHTS)?;
        inputs[1] = marked.inputs[0];
        (layer.node(), "_cpu_bfloat16_convolution")
    } else {
        let params = old.call_of::<spec::FullyConnected>("FullyConnected")?;
        graph.operands(id).all(|operand| is_bfloat16(graph, operand)).then_some(())?;
        (FusedLayer::new(None, false, !params.no_bias).node(), "_cpu_bfloat16_fully_connected")
    };
    Some(Node { op: op.into(), ..node }.with_inputs(inputs))
}

pub fn narrow(graph: &mut Graph) -> Result<()> {
    let mut layers: Vec<(NodeId, Node)> =
        graph.ids().filter_map(|id| Some((id, layer(graph, id)?))).collect();
    layers.retain(|(id, _)| !graph[*id].is_training());
    if layers.is_empty()
        || Multiplier::of_bfloat16(level()?).is_none()
        || graph.nodes().iter().any(Node::is_barrier)
    {
        return Ok(());
    }
    let (ids, mut narrowed): (HashSet<NodeId>, _) =
        (layers.iter().map(|(id, _)| *id).collect(), HashMap::new());
    for (id, mut node) in layers {
        let (data, weight) = (node.inputs[0], node.inputs[1]);
        if !is_bfloat16(graph, data) {
            let add = || {
                source(graph, data, DType::BF16)
                    .unwrap_or_else(|| graph.add(conversion(graph, data, DType::BF16)).into())
            };
            node.inputs[0] = *narrowed.entry(data).or_insert_with(add);
        }
        // Packing rounds them, and its result is kept with the user's array.
        node.inputs[1] = source(graph, weight, DType::F32).unwrap_or(weight);
        graph.fuse([id], node);
    }
    // A layer stores bfloat16 if its readers would round its result, or add it to theirs.
    let (readers, results) =
        (graph.readers(), graph.outputs.iter().map(|it| it.node).collect::<HashSet<_>>());
    for id in graph.ids().filter(|id| ids.contains(id) && !results.contains(id)) {
        let (layers, others): (Vec<NodeId>, Vec<NodeId>) =
            readers[id.0].iter().partition(|&it| ids.contains(it));
        let rounds = |&it: &NodeId| {
            graph[it].outputs.len() == 1
                && is_bfloat16(graph, it)
                && source(graph, it.into(), DType::F32) == Some(id.into())
        };
        if others.iter().all(rounds) && !(layers.is_empty() && others.is_empty()) {
            graph[id].outputs[0].dtype = Some(DType::BF16);
            others.into_iter().for_each(|conversion| graph.replace(conversion, id));
        }
    }
    graph.tidy()
}
