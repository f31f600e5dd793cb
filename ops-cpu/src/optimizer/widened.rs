//! Joins a pointwise layer and the depthwise one after it, if the image between them is large.

use super::graph::{Graph, Node, Op, attr};
use super::layers::Layer;

/// A smaller image stays in the second-level caches anyway.
const LEAST_VALUES: usize = 128 << 10;
/// Narrower rows would not pay for reading the pointwise weights once for each.
const LEAST_WIDTH: usize = 24;
/// The widest vectors.
const LANES: usize = 16;

/// A plain layer of floats with a square window that keeps the size, its stride and its groups.
fn square(node: &Node, side: usize) -> Option<(&Layer, usize, usize)> {
    let Op::Layer(layer) = &node.op else { return None };
    let params = layer.convolution.as_ref().filter(|_| !layer.is_integer && !layer.addend)?;
    let [down, across] = params.window.axes().ok()?[..] else { return None };
    let suits = down == across && (down.kernel, down.pad, down.dilation) == (side, side / 2, 1);
    suits.then_some((layer, down.stride, params.num_group as usize))
}

fn joined(graph: &Graph, [first, second]: [&Node; 2]) -> Option<Op> {
    let ((one, 1, 1), (other, stride @ 1..=2, groups)) = (square(first, 1)?, square(second, 3)?)
    else {
        return None;
    };
    let (between, out) = (&graph.specs[first.outputs[0]], graph.shape(second.outputs[0]));
    let &[_, _, width, channels] = between.shape() else { return None };
    let suits = [groups, out[3]] == [channels; 2]
        && channels.is_multiple_of(LANES)
        && width >= LEAST_WIDTH
        && between.size() >= LEAST_VALUES;
    let given = [one.scale, one.shift, other.scale, other.shift].map(usize::from);
    let attrs = vec![
        attr("stride", stride),
        attr("given", &given[..]),
        attr("first_low", one.limits[0]),
        attr("first_high", one.limits[1]),
        attr("low", other.limits[0]),
        attr("high", other.limits[1]),
    ];
    suits.then_some(Op::Call("_cpu_widened_depthwise", attrs))
}

/// The images must have the channels last.
pub fn join(graph: &mut Graph) {
    let (reads, mut nodes) = (graph.read_counts(), Vec::<Node>::new());
    // The place of the last layer, unless a barrier has come since.
    let mut last: Option<usize> = None;
    for mut node in std::mem::take(&mut graph.nodes) {
        let feeds = |&place: &usize| {
            let made = nodes[place].outputs[0];
            node.inputs.first() == Some(&made) && reads[made] == 1
        };
        if let Some(place) = last.filter(feeds)
            && let Some(op) = joined(graph, [&nodes[place], &node])
        {
            node.op = op;
            node.inputs.splice(..1, nodes.remove(place).inputs);
            last = None;
        } else if matches!(node.op, Op::Layer(_)) {
            last = Some(nodes.len());
        } else if graph.is_barrier(&node) {
            last = None;
        }
        nodes.push(node);
    }
    graph.nodes = nodes;
}
