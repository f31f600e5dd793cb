//! Which nodes are quantized, and how.

use std::collections::HashSet;

use remx_passes::{Graph, Node};
use remx_sdk::Result;

use super::fuse::has_channels_second;
use super::{Options, PREFIX};
use crate::fused::{attr, is_relu};

/// How a quantized operator takes an input.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Input {
    Float,
    /// As int8 or uint8.
    Data,
    /// As int8.
    Weight,
    /// As uint8, with a scale and a shift.
    Shifted,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Float,
    Bytes,
    Sums,
}

/// What takes a float node's place.
pub struct Plan {
    /// It has no inputs yet.
    pub node: Node,
    pub inputs: Vec<Input>,
    pub output: Output,
    /// Whether it multiplies matrices, and so is worth converting for.
    is_heavy: bool,
}

/// A plan for each node that the options choose.
pub fn plans(graph: &Graph, options: Options) -> Result<Vec<Option<Plan>>> {
    let granularity = options.choice("granularity", &["tensor-wise", "channel-wise"])?;
    let (names, operators) = (options.names("excluded_nodes")?, options.names("excluded_ops")?);
    let choose = |node: &Node| {
        let is_excluded = operators.contains(&node.op) || is_named(node, &names);
        plan(node, granularity == "channel-wise").filter(|_| !is_excluded)
    };
    let mut plans: Vec<_> = graph.nodes().iter().map(choose).collect();
    if options.choice("mode", &["smart", "full"])? == "smart" {
        keep_between_heavy(graph, &mut plans);
    }
    Ok(plans)
}

/// A fused node also goes by the names of the nodes inside it.
fn is_named(node: &Node, names: &HashSet<String>) -> bool {
    let inner = node.subgraphs.iter().flat_map(Graph::nodes).filter(|node| !node.is_variable());
    inner.chain([node]).any(|node| names.contains(&node.name))
}

/// Keeps a light node only on a path of quantized nodes from one heavy node to another.
fn keep_between_heavy(graph: &Graph, plans: &mut [Option<Plan>]) {
    let is_heavy: Vec<bool> =
        plans.iter().map(|plan| plan.as_ref().is_some_and(|plan| plan.is_heavy)).collect();
    let (mut follows, mut leads) = (is_heavy.clone(), is_heavy);
    let edges = graph.ids().flat_map(|id| graph[id].inputs.iter().map(move |e| (e.node.0, id.0)));
    let edges: Vec<_> =
        edges.filter(|&(from, to)| plans[from].is_some() && plans[to].is_some()).collect();
    edges.iter().for_each(|&(from, to)| follows[to] |= follows[from]);
    edges.iter().rev().for_each(|&(from, to)| leads[from] |= leads[to]);
    for (index, plan) in plans.iter_mut().enumerate() {
        plan.take_if(|_| !(follows[index] && leads[index]));
    }
}

fn plan(float: &Node, is_channel_wise: bool) -> Option<Plan> {
    use Input::{Data, Float, Shifted, Weight};
    use Output::{Bytes, Sums};

    let is_set = |key| attr(float, key) == Some(true);
    let is_one_of = |key, values: &[&str]| float.attr(key).is_none_or(|own| values.contains(&own));
    // How it takes its first input, and how the others.
    let (suffix, first, others, output) = match float.op.as_str() {
        "Convolution" if has_channels_second(float) => ("conv", Data, Weight, Sums),
        "FullyConnected" => ("fully_connected", Data, Weight, Sums),
        "RNN" if is_plain_lstm(float) => ("rnn", Shifted, Float, Output::Float),
        "elemwise_add" => ("elemwise_add", Data, Data, Sums),
        "elemwise_mul" => ("elemwise_mul", Data, Data, Sums),
        "Activation" if is_relu(float) => ("act", Data, Data, Bytes),
        "Pooling" if is_one_of("pool_type", &["max", "avg"]) => ("pooling", Data, Data, Bytes),
        "Flatten" => ("flatten", Data, Data, Bytes),
        "Concat" if attr(float, "dim").is_none_or(|dim: i32| dim > 0) => {
            ("concat", Data, Data, Bytes)
        }
        "BatchNorm" if !is_set("output_mean_var") => ("batch_norm", Data, Float, Bytes),
        "Embedding" if is_one_of("dtype", &["float32"]) => ("embedding", Float, Weight, Bytes),
        _ if is_set("quantized") => return None,
        "_sg_mkldnn_conv" => ("", Data, Float, Sums),
        "_sg_mkldnn_fully_connected" if is_channel_wise => ("", Data, Float, Sums),
        "_sg_mkldnn_fully_connected" => ("", Data, Weight, Sums),
        "_sg_mkldnn_selfatt_qk" | "_sg_mkldnn_selfatt_valatt" => ("", Data, Data, Sums),
        _ => return None,
    };
    let mut inputs = vec![others; float.inputs.len()];
    inputs[0] = first;
    let name = format!("{PREFIX}{}", float.name);
    let mut node = Node { name, inputs: Vec::new(), outputs: Vec::new(), ..float.clone() };
    match suffix {
        "" => node = node.with_attr("quantized", "True"),
        _ => node.op = format!("_contrib_quantized_{suffix}"),
    }
    match float.op.as_str() {
        "_sg_mkldnn_conv" if is_set("with_sum") => inputs[float.inputs.len() - 1] = Data,
        "_sg_mkldnn_fully_connected" if is_channel_wise => {
            node = node.with_attr("channel_wise_quantize", "True");
        }
        "Concat" => node = node.with_attr("num_args", inputs.len()),
        // These accept any attribute, which the quantized ones do not.
        "elemwise_add" | "elemwise_mul" => node.attrs.retain(|key, _| key.starts_with("__")),
        _ => {}
    }
    let is_heavy = ["", "conv", "fully_connected", "rnn"].contains(&suffix);
    Some(Plan { node, inputs, output, is_heavy })
}

fn is_plain_lstm(node: &Node) -> bool {
    node.attr("mode") == Some("lstm")
        && attr::<usize>(node, "projection_size").is_none()
        && attr(node, "use_sequence_length") != Some(true)
}
