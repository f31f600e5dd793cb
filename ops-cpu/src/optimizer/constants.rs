//! Finds the nodes that only prepare the weights of layers, so that the host can keep their results.

use remx_passes::{Graph, Node};
use remx_sdk::optimizer::Traits;

use super::layers::FusedLayer;

pub fn mark(graph: &mut Graph) {
    if graph.nodes().iter().any(Node::is_barrier) {
        return;
    }
    let layers: Vec<Option<FusedLayer>> = graph.nodes().iter().map(FusedLayer::of).collect();
    // A variable counts as data, not as a weight, if following first inputs from a layer reaches it.
    let mut varies: Vec<bool> = layers.iter().map(Option::is_some).collect();
    for id in graph.ids().rev() {
        if let Some(first) = graph[id].inputs.first() {
            varies[first.node.0] |= varies[id.0];
        }
    }
    // The host would copy a view of a variable in order to keep it.
    let mut is_given: Vec<bool> = graph.nodes().iter().map(Node::is_variable).collect();
    for (index, node) in graph.nodes().iter().enumerate().filter(|(_, node)| !node.is_variable()) {
        let has = |flag| node.traits().has(flag);
        varies[index] = layers[index].is_some()
            || has(Traits::RANDOM)
            || has(Traits::STATEFUL)
            || node.inputs.iter().any(|input| varies[input.node.0]);
        is_given[index] = has(Traits::SAME_BYTES)
            && node.inputs.first().is_some_and(|from| is_given[from.node.0]);
    }
    let mut is_weight = vec![false; varies.len()];
    for id in graph.ids().rev() {
        let node = &mut graph[id];
        node.is_constant = is_weight[id.0];
        let weights = match &layers[id.0] {
            Some(layer) => &node.inputs[1..node.inputs.len() - usize::from(layer.addend)],
            None if node.is_constant => &node.inputs[..],
            None => &[],
        };
        for source in weights.iter().map(|weight| weight.node.0) {
            is_weight[source] |= !varies[source] && (node.is_constant || !is_given[source]);
        }
    }
}
