//! The operators inside a fused convolution or dense layer.

use remx_passes::{Graph, Node};
use remx_sdk::params::ParamValue;
use remx_sdk::prelude::*;

const ACTIVATIONS: [&str; 7] = ["Activation", "LeakyReLU", "clip", "abs", "exp", "sqrt", "square"];

/// A parameter of a node that the host has accepted. None if it is left at its default.
pub fn attr<T: ParamValue>(node: &Node, key: &str) -> Option<T> {
    T::parse(node.attr(key)?)
}

pub fn is_relu(node: &Node) -> bool {
    node.op == "Activation" && node.attr("act_type") == Some("relu")
}

/// Each step reads the one before it, as its first input.
pub struct Chain {
    pub layer: Node,
    pub normalization: Option<Node>,
    /// Whether another tensor is then added.
    pub has_sum: bool,
    pub activation: Option<Node>,
}

impl Chain {
    pub fn read(graph: &Graph, layer: &str) -> Result<Self> {
        let [result] = graph.outputs[..] else { bail!("its subgraph must have one output") };
        let mut last = result.node;
        let mut take = |names: &[&str]| {
            let node = Some(&graph[last]).filter(|node| names.contains(&node.op.as_str()))?;
            let (first, others) = node.inputs.split_first()?;
            last =
                others.iter().all(|input| graph[input.node].is_variable()).then_some(first.node)?;
            Some(node.clone())
        };
        let activation = take(&ACTIVATIONS).filter(|node| node.inputs.len() == 1);
        let has_sum = layer == "Convolution" && take(&["elemwise_add"]).is_some();
        let normalization = if layer == "Convolution" { take(&["BatchNorm"]) } else { None };
        let chain = take(&[layer]).map(|layer| Self { layer, normalization, has_sum, activation });
        let is_whole = |chain: &Self| {
            graph[last].is_variable() && chain.inputs().len() == graph.variables().len()
        };
        chain.filter(is_whole).ok_or_else(|| {
            error!("its subgraph must be a {layer} and the steps that MXNet fuses with one")
        })
    }

    pub fn is_convolution(&self) -> bool {
        self.layer.op == "Convolution"
    }

    pub fn has_bias(&self) -> bool {
        self.layer.inputs.len() == 3
    }

    /// The names of the subgraph's inputs.
    pub fn inputs(&self) -> Vec<&'static str> {
        let mut names = vec!["data", "weight"];
        names.extend(self.has_bias().then_some("bias"));
        names.extend(self.normalization.iter().flat_map(|_| ["gamma", "beta", "mean", "var"]));
        names.extend(self.has_sum.then_some("sum"));
        names
    }

    /// The least and the largest result of an activation that does nothing but limit them.
    pub fn limits(&self) -> Option<[f32; 2]> {
        let node = self.activation.as_ref()?;
        match node.op.as_str() {
            "clip" => Some([attr(node, "a_min")?, attr(node, "a_max")?]).filter(|[a, b]| a <= b),
            _ => is_relu(node).then_some([0.0, f32::INFINITY]),
        }
    }

    /// uint8 if no result can be negative.
    pub fn byte_type(&self) -> DType {
        let is_signed = self.activation.as_ref().is_none_or(|node| match node.op.as_str() {
            "Activation" => matches!(node.attr("act_type"), Some("tanh" | "softsign")),
            "LeakyReLU" => true,
            "clip" => attr(node, "a_min").is_some_and(|least: f32| least < 0.0),
            _ => false,
        });
        if is_signed { DType::I8 } else { DType::U8 }
    }
}
