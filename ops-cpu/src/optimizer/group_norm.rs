//! Hands the statistics of a group norm to its gradient, which then reads the data once less.

use std::collections::HashMap;

use remx_nn_spec::Statistics;
use remx_passes::{Graph, NodeId};
use remx_sdk::{DType, Spec};

pub fn save_statistics(graph: &mut Graph) {
    // The data, gamma and beta are the last three inputs of both.
    let key = |graph: &Graph, id: NodeId| {
        let node = &graph[id];
        (
            node.inputs[node.inputs.len() - 3..].to_vec(),
            node.params().ok().map(|it: Statistics| it.eps.to_bits()),
        )
    };
    let norms: HashMap<_, _> =
        graph.find("_cpu_group_norm").into_iter().map(|id| (key(graph, id), id)).collect();
    for id in graph.find("_cpu_group_norm_gradient") {
        let Some(&norm) = norms.get(&key(graph, id)).filter(|&&norm| norm < id) else { continue };
        let lines = [graph.spec(norm).shape()[0], graph.spec(graph[norm].inputs[1]).size(), 2];
        let outputs = [graph.spec(norm), Spec::new(&lines, DType::F32)];
        graph[norm] = graph[norm].clone().with_attr("statistics", true).with_outputs(outputs);
        graph[id] = graph[id].clone().with_attr("statistics", true);
        graph[id].inputs[3] = norm.output(1);
    }
}
