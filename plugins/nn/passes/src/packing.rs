//! Cancels a concatenation against the nodes that cut it into the same parts again.
//!
//! Gluon packs a recurrent layer's weights into the one vector that `RNN` takes, and `RNN` unpacks
//! it. Their gradients go the opposite way. Each would copy all weights twice at every step.

use std::collections::HashMap;

use remx_passes::{Entry, Graph, Node, NodeId, VIEW};
use remx_sdk::optimizer::{HEAD_GRADIENTS, Traits};
use remx_sdk::{Result, axis_index};
use remx_tensor_spec::Strided;
use remx_tensor_spec::parts::{AtIndices, Concat};

/// Whether the parts of `whole` along this axis are contiguous.
fn is_outermost(graph: &Graph, whole: Entry, axis: i32) -> Option<()> {
    let shape = graph.shape(whole)?;
    shape[..axis_index(axis, shape.len()).ok()?].iter().all(|&dim| dim == 1).then_some(())
}

/// If the node's outputs are consecutive runs of its first input's elements, where the first starts.
fn first_offset(graph: &Graph, id: NodeId) -> Option<usize> {
    if let Some(AtIndices { along, .. }) = graph[id].call_of("_split_v2") {
        return is_outermost(graph, graph[id].inputs[0], along.axis).map(|()| 0);
    }
    let Strided { offset, dims, strides } = graph[id].call_of("_strided")?;
    let dense = Strided::whole(&dims).strides;
    let is_run = (0..dims.len()).all(|axis| dims[axis] == 1 || strides[axis] == dense[axis]);
    offset.try_into().ok().filter(|_| is_run)
}

pub fn cancel(graph: &mut Graph) -> Result<()> {
    // A barrier could change a part, and not its copy.
    let may_write = |node: &Node| node.is_barrier() && node.op != HEAD_GRADIENTS;
    if graph.find("Concat").is_empty() || graph.nodes().iter().any(may_write) {
        return Ok(());
    }
    // For a concatenation and each view of it, its node; and each part by that node, offset and size.
    let (mut wholes, mut parts) = (HashMap::<Entry, NodeId>::new(), HashMap::new());
    let mut moved = HashMap::new();
    for id in graph.ids() {
        let whole = graph[id].inputs.first().and_then(|input| wholes.get(input).copied());
        if let Some(Concat { dim, .. }) = graph[id].call_of("Concat")
            && is_outermost(graph, id.into(), dim).is_some()
        {
            wholes.insert(id.into(), id);
            let mut offset = 0;
            for &part in &graph[id].inputs {
                let size = graph.spec(part).size();
                parts.insert((id, offset, size), *moved.get(&part).unwrap_or(&part));
                offset += size;
            }
        } else if graph[id].traits().has(Traits::SAME_BYTES) {
            wholes.extend(whole.map(|whole| (id.into(), whole)));
        } else if let Some(whole) = whole
            && let Some(mut offset) = first_offset(graph, id)
        {
            for output in graph.outputs_of(id) {
                let spec = graph.spec(output);
                let part = parts.get(&(whole, offset, spec.size())).copied();
                offset += spec.size();
                if let Some(part) = part.filter(|&part| graph.dtype(part) == Some(spec.dtype())) {
                    let view = Node::new(VIEW, "").with_inputs([part]).with_outputs([spec]);
                    moved.insert(output, graph.add_in_place_of(id, view).into());
                }
            }
        }
    }
    graph.reroute(|entry| *moved.get(&entry).unwrap_or(&entry));
    graph.tidy()
}
