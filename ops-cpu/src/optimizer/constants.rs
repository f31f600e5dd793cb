//! Finds the nodes that only prepare the weights of layers, so that the host can keep their results.

use remx_sdk::optimizer::Traits;

use super::graph::{Graph, Node, Op, VIEW};

pub fn mark(graph: &mut Graph) {
    if graph.nodes.iter().any(|node| graph.is_barrier(node)) {
        return;
    }
    let is_layer = |node: &Node| matches!(node.op, Op::Layer(_));
    // Data is what reaches a layer as the first operand of each node on the way.
    let mut is_data = vec![false; graph.specs.len()];
    for node in graph.nodes.iter().rev() {
        if is_layer(node) || node.outputs.iter().any(|&value| is_data[value]) {
            node.inputs.iter().take(1).for_each(|&value| is_data[value] = true);
        }
    }
    let mut varies = is_data;
    varies[graph.flat.input_count..].fill(false);
    // The host would copy a view of an input in order to keep it.
    let mut is_given: Vec<bool> = (0..varies.len()).map(|v| v < graph.flat.input_count).collect();
    for node in &graph.nodes {
        let has = |flag| matches!(node.op, Op::Kept) && graph.origin(node).traits.has(flag);
        let is_view = has(Traits::SAME_BYTES) || matches!(node.op, Op::Call(VIEW, _));
        let is_fixed = !(is_layer(node) || has(Traits::RANDOM) || has(Traits::STATEFUL))
            && node.inputs.iter().all(|&value| !varies[value]);
        for &value in &node.outputs {
            varies[value] = !is_fixed;
            is_given[value] = is_view && node.inputs.first().is_some_and(|&from| is_given[from]);
        }
    }
    let mut is_weight = vec![false; varies.len()];
    for node in graph.nodes.iter_mut().rev() {
        node.is_constant = node.outputs.iter().any(|&value| is_weight[value]);
        let weights = match &node.op {
            Op::Layer(layer) => &node.inputs[1..node.inputs.len() - usize::from(layer.addend)],
            _ if node.is_constant => &node.inputs[..],
            _ => &[],
        };
        for &value in weights {
            is_weight[value] |= !varies[value] && (node.is_constant || !is_given[value]);
        }
    }
}
