//! A pass: `FullyConnected(x, w, b) * s` becomes `FullyConnected(x, w * s, b * s)`.

use remx_passes::{Entry, Graph, Node};
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::prelude::*;

struct FoldScales;

register!(|offers| offers.graph_pass("fold_scales", FoldScales));

impl GraphPass for FoldScales {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        for product in graph.find("_mul_scalar") {
            // Others may read the layer or its weights, so those stay as they are.
            let mut layer = graph[graph[product].inputs[0].node].clone();
            let Some(values) = parameters(&graph, &layer, &rewrite.arguments) else { continue };
            let scalar = graph[product].attr("scalar").unwrap_or("1").to_owned();
            layer.name = graph[product].name.clone();
            for (input, value) in layer.inputs[1..].iter_mut().zip(values) {
                let name = format!("{}_{}", layer.name, graph[input.node].name);
                let scaled = invoke("_mul_scalar", &[("scalar", &scalar)], &[value], &[])?;
                *input = graph.add(Node::variable(&name)).into();
                rewrite.new_arguments.extend(scaled.into_iter().map(|array| (name.clone(), array)));
            }
            graph[product] = layer;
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
    (layer.op == "FullyConnected").then(|| layer.inputs[1..].iter().map(value).collect())?
}
