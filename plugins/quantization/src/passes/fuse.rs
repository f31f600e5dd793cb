//! Gathers each layer and the steps after it into one node, named as MXNet's oneDNN passes name it.

use remx_nn_passes::{LayerChain, SharedSum};
use remx_nn_spec::BatchNorm;
use remx_passes::{Graph, Node, NodeId};
use remx_sdk::Result;

use crate::fused::{attr, is_relu};

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// The graph computes what it did, in training too.
    Float,
    /// The graph is for inference, and is about to be quantized.
    Int8,
}

pub fn run(graph: &mut Graph, goal: Goal) -> Result<()> {
    if goal == Goal::Int8 {
        drop_identities(graph);
    }
    graph.tidy()?;
    let chains =
        LayerChain::find(graph, SharedSum::ToEarlier, |chain| accepts(graph, chain, goal))?;
    let (mut chains, mut counts) = (chains.into_iter().peekable(), [0; 3]);
    for id in graph.ids() {
        let chain = chains.next_if(|chain| chain.layer == id);
        let (kind, node) = match (graph[id].op.as_str(), chain) {
            ("Convolution", Some(chain)) => (0, convolution(chain)),
            (_, Some(chain)) => (1, dense(chain)),
            ("_contrib_interleaved_matmul_selfatt_qk", _) => (2, attention("qk", &graph[id])),
            ("_contrib_interleaved_matmul_selfatt_valatt", _) => {
                (2, attention("valatt", &graph[id]))
            }
            _ => continue,
        };
        let members = chain.map_or(vec![id], |chain| chain.nodes().collect());
        let name = format!("{}_{}", node.name, counts[kind]);
        counts[kind] += 1;
        enclose(graph, &members, Node { name, ..node })?;
    }
    graph.tidy()
}

fn drop_identities(graph: &mut Graph) {
    let is_identity = |node: &Node| {
        let is_idle = node.op == "Dropout" && node.attr("mode") != Some("always");
        (is_idle || node.op == "_copy") && !graph[node.inputs[0].node].is_variable()
    };
    let identities: Vec<NodeId> = graph.ids().filter(|&id| is_identity(&graph[id])).collect();
    identities.into_iter().for_each(|id| graph.replace(id, graph[id].inputs[0]));
}

pub fn has_channels_second(convolution: &Node) -> bool {
    !convolution.attr("layout").is_some_and(|layout| layout.ends_with('C'))
}

fn is_image_convolution(node: &Node) -> bool {
    has_channels_second(node) && attr(node, "kernel").is_some_and(|k: Vec<usize>| k.len() > 1)
}

fn attention(product: &str, original: &Node) -> Node {
    Node::new(format!("_sg_mkldnn_selfatt_{product}"), format!("sg_mkldnn_selfatt_{product}"))
        .with_attr("heads", original.attr("heads"))
        .with_attr("quantized", "False")
        .with_attr("enable_float_output", "False")
}

/// Whether MXNet fuses these steps.
fn accepts(graph: &Graph, chain: LayerChain, goal: Goal) -> bool {
    let (layer, is_float) = (&graph[chain.layer], goal == Goal::Float);
    let activation = chain.activation.map(|id| &graph[id]);
    if layer.op == "FullyConnected" {
        return chain.normalization.or(chain.sum).is_none()
            && activation.is_none_or(|node| follows_dense(node, is_float));
    }
    let is_plain = |params: BatchNorm| params.axis == 1 && !params.output_mean_var;
    is_image_convolution(layer)
        && chain.normalization.is_none_or(|id| graph[id].params().is_ok_and(is_plain))
        && activation.is_none_or(|node| follows_convolution(node, is_float, chain.sum.is_some()))
}

/// MXNet applies the activation to the steps of int8, which only some can bear.
fn follows_convolution(activation: &Node, is_float: bool, has_sum: bool) -> bool {
    match (activation.op.as_str(), activation.attr("act_type")) {
        ("Activation", Some("sigmoid" | "tanh" | "softrelu")) => is_float,
        ("LeakyReLU", Some("gelu")) => is_float,
        ("LeakyReLU", None | Some("leaky")) => is_float || !has_sum,
        ("clip", _) => clips_at_zero(activation) && (is_float || !has_sum),
        _ => is_relu(activation),
    }
}

fn follows_dense(activation: &Node, is_float: bool) -> bool {
    match (activation.op.as_str(), activation.attr("act_type")) {
        ("Activation", Some("sigmoid" | "tanh" | "softrelu")) => is_float,
        // MXNet would give the result of a leaky ReLU the type uint8.
        ("LeakyReLU", None | Some("leaky")) | ("square" | "sqrt" | "exp", _) => is_float,
        ("LeakyReLU", Some("elu" | "gelu")) | ("abs", _) => true,
        ("clip", _) => clips_at_zero(activation),
        _ => is_relu(activation),
    }
}

fn convolution(LayerChain { normalization, sum, activation, .. }: LayerChain) -> Node {
    let mut node = Node::new("_sg_mkldnn_conv", "sg_mkldnn_conv");
    for (step, flag, word) in [
        (normalization, "with_bn", "_bn"),
        (sum, "with_sum", "_add"),
        (activation, if sum.is_some() { "with_postsum_act" } else { "with_act" }, "_act"),
    ] {
        if step.is_some() {
            node.name += word;
            node = node.with_attr(flag, true);
        }
    }
    node
}

fn dense(chain: LayerChain) -> Node {
    let op = "_sg_mkldnn_fully_connected";
    match chain.activation {
        Some(_) => {
            Node::new(op, "sg_mkldnn_fully_connected_eltwise").with_attr("with_eltwise", "True")
        }
        None => Node::new(op, "sg_mkldnn_fully_connected"),
    }
}

fn clips_at_zero(node: &Node) -> bool {
    attr(node, "a_min") == Some(0.0_f32)
}

/// Puts `fused` in the place of the last member, with a copy of the chain as its subgraph. The nodes
/// there keep the names that the user gave them.
fn enclose(graph: &mut Graph, members: &[NodeId], mut fused: Node) -> Result<()> {
    let mut inner = Graph::default();
    for (position, &member) in members.iter().enumerate() {
        let previous = position.checked_sub(1).map(|position| members[position]);
        let mut node = Node { inputs: std::mem::take(&mut inner.outputs), ..graph[member].clone() };
        for &input in graph[member].inputs.iter().filter(|input| Some(input.node) != previous) {
            let source = &graph[input.node];
            let variable = Node::variable(format!("{}_{}", source.name, fused.inputs.len()));
            node.inputs.push(inner.add(Node { is_state: source.is_state, ..variable }).into());
            fused.inputs.push(input);
        }
        inner.outputs = vec![inner.add(node).into()];
    }
    inner.tidy()?;
    fused.subgraphs = vec![inner];
    graph.fuse(members.iter().copied(), fused);
    Ok(())
}
