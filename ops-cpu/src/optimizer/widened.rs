//! Joins a pointwise layer and the depthwise one after it, if the image between them is large.

use remx_passes::{Graph, Match, Node, Pattern};
use remx_sdk::Result;

use super::layers::FusedLayer;

/// A smaller image stays in the second-level caches anyway.
const LEAST_VALUES: usize = 128 << 10;
/// Narrower rows would not pay for reading the pointwise weights once for each.
const LEAST_WIDTH: usize = 24;
/// The widest vectors.
const LANES: usize = 16;

/// A plain layer of floats with a square window that keeps the size, its stride and its groups.
fn square(node: &Node, side: usize) -> Option<(FusedLayer, usize, usize)> {
    let mut layer = FusedLayer::of(node).filter(|layer| !layer.addend)?;
    let (window, groups) = layer.convolution.take()?;
    let [down, across] = window.axes().ok()?[..] else { return None };
    let suits = down == across && (down.kernel, down.pad, down.dilation) == (side, side / 2, 1);
    suits.then_some((layer, down.stride, groups))
}

fn joined(graph: &Graph, found: &Match) -> Option<Node> {
    let (between, out) = (graph.spec(found[0]), graph.spec(found[1]));
    if between.size() < LEAST_VALUES {
        return None;
    }
    let (first, second) = (&graph[found[0]], &graph[found[1]]);
    let ((one, 1, 1), (other, stride @ 1..=2, groups)) = (square(first, 1)?, square(second, 3)?)
    else {
        return None;
    };
    let &[_, _, width, channels] = between.shape() else { return None };
    let suits = [groups, out.shape()[3]] == [channels; 2]
        && channels.is_multiple_of(LANES)
        && width >= LEAST_WIDTH;
    suits.then(|| {
        Node::new("_cpu_widened_depthwise", "")
            .with_attr("stride", stride)
            .with_attr("given", [one.scale, one.shift, other.scale, other.shift].map(usize::from))
            .with_attr("first_low", one.low)
            .with_attr("first_high", one.high)
            .with_attr("low", other.low)
            .with_attr("high", other.high)
            .with_inputs(first.inputs.iter().chain(&second.inputs[1..]).copied())
    })
}

/// The images must have the channels last.
pub fn join(graph: &mut Graph) -> Result<()> {
    let pattern = Pattern::new("_cpu_convolution")
        .then("_cpu_convolution")
        .when(|graph, found| joined(graph, found).is_some());
    for found in graph.matches(&pattern)? {
        if let Some(node) = joined(graph, &found) {
            graph.fuse(found.nodes(), node);
        }
    }
    graph.tidy()
}
