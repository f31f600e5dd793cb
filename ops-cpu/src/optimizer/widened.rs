//! Joins a pointwise layer, the depthwise one after it, and a pointwise one after that if there is one.

use remx_nn_spec::Window;
use remx_passes::{Graph, Match, Node, NodeId, Pattern};
use remx_sdk::Result;

use super::layers::FusedLayer;
use crate::operators::FormulaParams;

/// A smaller image stays in the first-level cache anyway.
const LEAST_VALUES: usize = 8 << 10;

/// A convolution of images whose formula, if any, has no operands and one result.
fn simple(graph: &Graph, id: NodeId) -> Option<(FusedLayer, Window, usize)> {
    let mut layer = FusedLayer::of(&graph[id])?;
    let (window, groups) = layer.convolution.take()?;
    let suits =
        window.kernel.len() == 2 && graph[id].params::<FormulaParams>().ok()?.ports() == [0; 2];
    suits.then_some((layer, window, groups))
}

fn pointwise(graph: &Graph, id: NodeId) -> Option<FusedLayer> {
    let (layer, window, groups) = simple(graph, id)?;
    (is_pointwise(&window) && groups == 1).then_some(layer)
}

pub fn is_pointwise(window: &Window) -> bool {
    window.axes().is_ok_and(|all| all.iter().all(|it| (it.kernel, it.stride, it.pad) == (1, 1, 0)))
}

fn joined(graph: &Graph, found: &Match) -> Option<Node> {
    let (between, out) = (graph.spec(found[0]), graph.spec(found[1]));
    let (first, (second, window, groups)) = (pointwise(graph, found[0])?, simple(graph, found[1])?);
    let suits = between.size() >= LEAST_VALUES
        && groups > 1
        && [between.shape()[3], out.shape()[3]] == [groups; 2]
        && !(first.addend || second.addend);
    let mut layers = suits.then(|| vec![first, second])?;
    if let Some(third) = found.get(2) {
        layers.push(pointwise(graph, third)?);
    }
    let given = layers.iter().flat_map(|layer| [layer.scale, layer.shift].map(usize::from));
    let limits = layers.iter().flat_map(|layer| [layer.low, layer.high]);
    let mut node = Node::new("_cpu_widened_depthwise", "")
        .with_attr("kernel", &window.kernel)
        .with_attr("stride", &window.stride)
        .with_attr("dilate", &window.dilate)
        .with_attr("pad", &window.pad)
        .with_attr("given", given.collect::<Vec<_>>())
        .with_attr("limits", limits.collect::<Vec<_>>())
        .with_attr("addend", layers.iter().any(|layer| layer.addend));
    for (index, id) in found.nodes().enumerate() {
        node.inputs.extend(&graph[id].inputs[index.min(1)..]);
        if let Some(formula) = graph[id].params::<FormulaParams>().ok()?.formula {
            node = node.with_attr(["first", "second", "third"][index], formula);
        }
    }
    Some(node)
}

/// The images must have the channels last.
pub fn join(graph: &mut Graph) -> Result<()> {
    let can_join = |graph: &Graph, found: &Match| joined(graph, found).is_some();
    let layer = "_cpu_convolution";
    let pattern = Pattern::new(layer).then(layer).when(can_join).maybe(layer).when(can_join);
    for found in graph.matches(&pattern)? {
        if let Some(node) = joined(graph, &found) {
            graph.fuse(found.nodes(), node);
        }
    }
    graph.tidy()
}
