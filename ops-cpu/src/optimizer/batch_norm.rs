//! Lets a `BatchNorm` that trains take the sum and the clamp after it as an epilogue.
//!
//! A pattern cannot match it, because its statistics have readers of their own.

use remx_nn_passes::ClampedSum;
use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::Result;

use super::f32_call;

fn has_batch_statistics_of_last_axis(graph: &Graph, id: NodeId) -> bool {
    f32_call::<spec::BatchNorm>(graph, id, "BatchNorm").is_some_and(|params| {
        params.uses_batch_statistics(graph[id].is_training())
            && matches!(params.geometry(graph.spec(id).shape()), Ok([_, _, 1]))
    })
}

/// The node as a `_cpu_batch_norm`, if it is one or can become one.
pub fn fused(graph: &Graph, id: NodeId) -> Option<Node> {
    let node = &graph[id];
    let fused = match node.op.as_str() {
        "_cpu_batch_norm" => node.clone(),
        _ if has_batch_statistics_of_last_axis(graph, id) => {
            with_epilogue(node, None, ClampedSum::UNLIMITED)
        }
        _ => return None,
    };
    // Axes of length 1 may follow that of the channels.
    (graph.spec(id).shape().last() == Some(&graph.spec(node.inputs[1]).size())).then_some(fused)
}

fn with_epilogue(norm: &Node, addend: Option<Entry>, limits: [f32; 2]) -> Node {
    let Node { attrs, inputs, outputs, .. } = norm.clone();
    Node { attrs, outputs, ..Node::new("_cpu_batch_norm", "") }
        .with_attr("addend", addend.is_some())
        .with_attr("low", limits[0])
        .with_attr("high", limits[1])
        .with_inputs(inputs[..3].iter().copied().chain(addend))
}

pub fn fuse_epilogues(graph: &mut Graph) -> Result<()> {
    let mut norms = graph.find("BatchNorm");
    norms.retain(|&id| has_batch_statistics_of_last_axis(graph, id));
    if norms.is_empty() {
        return Ok(());
    }
    let (reads, readers) = (graph.reads(), graph.readers());
    let barriers: Vec<NodeId> = graph.ids().filter(|&id| graph[id].is_barrier()).collect();
    let mut is_fused = vec![false; readers.len()];
    // The later of two gets their sum, so that neither has to wait for the other.
    for norm in norms.into_iter().rev() {
        let takes = |reader: &NodeId, entry: Entry| graph[*reader].inputs.contains(&entry);
        // The fused node runs in the place of the last, which must come before these.
        let statistics =
            readers[norm.0].iter().filter(|reader| (1..3).any(|i| takes(reader, norm.output(i))));
        let end = statistics.chain(barriers.get(barriers.partition_point(|&id| id < norm))).min();
        let (mut members, mut addend, mut limits) = (vec![norm], None, ClampedSum::UNLIMITED);
        let mut last = norm;
        while limits == ClampedSum::UNLIMITED
            && reads[last.output(0)] == 1
            && let Some(&next) = readers[last.0].iter().find(|reader| takes(reader, last.into()))
            && !is_fused[next.0]
            && let Some(step) = ClampedSum::of(&graph[next])
            && end.is_none_or(|&end| next < end)
            && graph.operands(next).all(|operand| graph.spec(operand) == graph.spec(norm))
            && (addend.is_none() || graph[next].inputs.len() == 1)
        {
            addend =
                addend.or(graph[next].inputs.iter().copied().find(|&input| input != last.into()));
            (last, limits) = (next, step.limits);
            members.push(next);
        }
        if last == norm {
            continue;
        }
        let node = with_epilogue(&graph[norm], addend, limits);
        members.iter().for_each(|member| is_fused[member.0] = true);
        graph.fuse(members, node);
        (1..3).for_each(|statistic| graph.replace(norm.output(statistic), last.output(statistic)));
    }
    graph.tidy()
}
