//! A pass: `FullyConnected(x, w, b) * s` becomes `FullyConnected(x, w * s, b * s)`.

use remx_passes::{Entry, Graph, Node, Pattern};
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::prelude::*;

struct FoldScales;

register!(|offers| offers.graph_pass("fold_scales", FoldScales));

impl GraphPass for FoldScales {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        for found in graph.matches(&Pattern::new("FullyConnected").then("_mul_scalar"))? {
            let (mut layer, product) = (graph[found[0]].clone(), &graph[found[1]]);
            let Some(values) = parameters(&graph, &layer, &rewrite.arguments) else { continue };
            let scalar = product.attr("scalar").unwrap_or("1").to_owned();
            // Others may read the weights, so those stay as they are.
            for (input, value) in layer.inputs[1..].iter_mut().zip(values) {
                let name = format!("{}_scaled_{}", layer.name, graph[input.node].name);
                let scaled = invoke("_mul_scalar", &[("scalar", &scalar)], &[value], &[])?;
                *input = graph.add(Node::variable(&name)).into();
                rewrite.new_arguments.extend(scaled.into_iter().map(|array| (name.clone(), array)));
            }
            layer.name.clone_from(&graph[found[1]].name);
            graph.fuse(found.nodes(), layer);
        }
        graph.write(rewrite)
    }
}

/// The values of a fully connected layer's weight and bias, if the user has given them.
fn parameters<'a>(
    graph: &Graph,
    layer: &Node,
    given: &'a [(String, Array)],
) -> Option<Vec<&'a Array>> {
    let value = |input: &Entry| {
        let source = &graph[input.node];
        let found = given.iter().find(|(name, _)| source.is_variable() && *name == source.name);
        found.map(|(_, array)| array)
    };
    layer.inputs[1..].iter().map(value).collect()
}
