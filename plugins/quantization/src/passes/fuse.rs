//! Gathers each layer and the steps after it into one node, named as MXNet's oneDNN passes name it.

use std::collections::HashMap;

use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::Result;

use super::{redirect, sole_readers};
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
        drop_identities(graph)?;
    }
    let mut readers = sole_readers(graph);
    let mut counts = [0; 3];
    for id in graph.ids() {
        let mut growing = Growing { graph, readers: &readers, members: vec![id], goal };
        let (kind, node) = match graph[id].op.as_str() {
            "Convolution" if is_image_convolution(&graph[id]) => (0, growing.convolution()),
            "FullyConnected" => (1, growing.dense()),
            "_contrib_interleaved_matmul_selfatt_qk" => (2, attention("qk", &graph[id])),
            "_contrib_interleaved_matmul_selfatt_valatt" => (2, attention("valatt", &graph[id])),
            _ => continue,
        };
        let members = growing.members;
        // A sum has two operands, and only one of their chains can have it.
        for input in members.iter().flat_map(|&member| &graph[member].inputs) {
            readers[input.node.0] = None;
        }
        let name = format!("{}_{}", node.name, counts[kind]);
        counts[kind] += 1;
        enclose(graph, &members, Node { name, ..node })?;
    }
    graph.tidy()
}

fn drop_identities(graph: &mut Graph) -> Result<()> {
    let is_identity = |node: &Node| {
        let is_idle = node.op == "Dropout" && node.attr("mode") != Some("always");
        (is_idle || node.op == "_copy") && !graph[node.inputs[0].node].is_variable()
    };
    let identities = graph.ids().filter(|&id| is_identity(&graph[id]));
    let sources: HashMap<Entry, Entry> =
        identities.map(|id| (id.into(), graph[id].inputs[0])).collect();
    redirect(graph, &sources);
    graph.tidy()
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

/// A chain of nodes, each read only by the next.
struct Growing<'a> {
    graph: &'a Graph,
    readers: &'a [Option<NodeId>],
    members: Vec<NodeId>,
    goal: Goal,
}

impl Growing<'_> {
    /// Adds the reader of the last member, if it fits and reads that once, as one of `places`.
    fn take(&mut self, places: usize, fits: impl Fn(&Node) -> bool) -> bool {
        let last = self.members[self.members.len() - 1];
        let reader = self.readers[last.0].filter(|&reader| {
            let inputs = &self.graph[reader].inputs;
            fits(&self.graph[reader])
                && inputs.iter().filter(|input| input.node == last).count() == 1
                && inputs.iter().take(places).any(|&input| input == last.into())
        });
        self.members.extend(reader);
        reader.is_some()
    }

    fn convolution(&mut self) -> Node {
        let is_float = self.goal == Goal::Float;
        let has_normalization = self.take(1, |node| {
            node.op == "BatchNorm"
                && attr(node, "axis").is_none_or(|axis: i32| axis == 1)
                && attr(node, "output_mean_var") != Some(true)
        });
        let has_sum = self.take(2, |node| node.op == "elemwise_add");
        // MXNet applies the activation to the steps of int8, which only some can bear.
        let has_activation = self.take(1, |node| match (node.op.as_str(), node.attr("act_type")) {
            ("Activation", Some("sigmoid" | "tanh" | "softrelu")) => is_float,
            ("LeakyReLU", Some("gelu")) => is_float,
            ("LeakyReLU", None | Some("leaky")) => is_float || !has_sum,
            ("clip", _) => clips_at_zero(node) && (is_float || !has_sum),
            _ => is_relu(node),
        });

        let mut node = Node::new("_sg_mkldnn_conv", "sg_mkldnn_conv");
        for (is_present, flag, word) in [
            (has_normalization, "with_bn", "_bn"),
            (has_sum, "with_sum", "_add"),
            (has_activation, if has_sum { "with_postsum_act" } else { "with_act" }, "_act"),
        ] {
            if is_present {
                node.name += word;
                node = node.with_attr(flag, true);
            }
        }
        node
    }

    fn dense(&mut self) -> Node {
        let is_float = self.goal == Goal::Float;
        let has_activation = self.take(1, |node| match (node.op.as_str(), node.attr("act_type")) {
            ("Activation", Some("sigmoid" | "tanh" | "softrelu")) => is_float,
            // MXNet would give the result of a leaky ReLU the type uint8.
            ("LeakyReLU", None | Some("leaky")) | ("square" | "sqrt" | "exp", _) => is_float,
            ("LeakyReLU", Some("elu" | "gelu")) | ("abs", _) => true,
            ("clip", _) => clips_at_zero(node),
            _ => is_relu(node),
        });
        let op = "_sg_mkldnn_fully_connected";
        match has_activation {
            true => {
                Node::new(op, "sg_mkldnn_fully_connected_eltwise").with_attr("with_eltwise", "True")
            }
            false => Node::new(op, "sg_mkldnn_fully_connected"),
        }
    }
}

fn clips_at_zero(node: &Node) -> bool {
    attr(node, "a_min") == Some(0.0_f32)
}

/// Puts `fused` in the place of the last member, with a copy of the chain as its subgraph.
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
    graph[members[members.len() - 1]] = fused;
    Ok(())
}
