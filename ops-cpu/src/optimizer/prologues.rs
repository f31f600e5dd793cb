//! Lets a convolution do the step before it as it reads its data.

use remx_passes::{Entry, Graph, Match, Node, Pattern};
use remx_sdk::Result;
use remx_sdk::expr::Primitive;

use super::layers::FusedLayer;
use super::{is_f32, widened};

/// The windows of so few channels are read from copied patches in any case.
const MOST_PLANES: usize = 4;

/// The images and their gates, if the first node is their product: a factor for each image and channel.
fn gated(graph: &Graph, found: &Match) -> Option<[Entry; 2]> {
    let (formula, product) = (graph.f32_formula(found[0])?, graph.spec(found[0]));
    let ([a, b, times], &[images, _, _, channels]) = (formula.terms(), product.shape()) else {
        return None;
    };
    let is_product = [a, b].iter().all(|term| term.primitive == Primitive::INPUT)
        && times.primitive == Primitive::MUL
        && formula.results() == [2];
    let inputs =
        is_product.then(|| [a, b].map(|it| graph[found[0]].inputs[it.operands[0] as usize]))?;
    [inputs, [inputs[1], inputs[0]]].into_iter().find(|&[data, gates]| {
        graph.spec(data) == product
            && is_f32(graph, gates)
            && graph.spec(gates).shape() == [images, 1, 1, channels]
    })
}

/// The node that stands for both.
fn joined(graph: &Graph, found: &Match) -> Option<Node> {
    let (before, mut node) = (&graph[found[0]], graph[found[1]].clone());
    let (window, 1) = FusedLayer::of(&node)?.convolution? else { return None };
    (node.inputs[0] == found[0].into()).then_some(())?;
    if before.op == "_cpu_transpose" {
        node.inputs[0] = before.inputs[0];
        let suits = graph.spec(found[0]).shape().last() <= Some(&MOST_PLANES);
        return suits.then(|| node.with_attr("planes", true));
    }
    let [data, gates] = gated(graph, found).filter(|_| widened::is_pointwise(&window))?;
    node.inputs[0] = data;
    node.inputs.insert(2, gates);
    Some(node.with_attr("gates", true))
}

/// That is the transposition of colour images, or the product that ends a squeeze-and-excite block.
pub fn fuse(graph: &mut Graph) -> Result<()> {
    let pattern = Pattern::new(|node: &Node| node.outputs.len() == 1 && !node.is_variable())
        .then("_cpu_convolution")
        .when(|graph, found| joined(graph, found).is_some());
    for found in graph.matches(&pattern)? {
        if let Some(node) = joined(graph, &found) {
            graph.fuse(found.nodes(), node);
        }
    }
    graph.tidy()
}
