//! A partitioner, and the operator that runs its subgraphs.

use remx_passes::{Graph, Node, Ports};
use remx_sdk::params::Attrs;
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::prelude::*;
use remx_sdk::subgraph::{SUBGRAPHS, Subgraph};

const ELEMENTWISE: [&str; 5] = ["elemwise_add", "elemwise_mul", "exp", "relu", "sigmoid"];

struct GroupElementwise;

register!(|offers| {
    offers.graph_pass("group_elementwise", GroupElementwise);
    offers.operator_with(Definition::new("_elementwise_group").inputs(["data[]"]), Group::parse);
});

impl GraphPass for GroupElementwise {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        let is_elementwise = |node: &Node| ELEMENTWISE.contains(&node.op.as_str());
        graph.partition(is_elementwise, Ports::Shared, |group| {
            let operators = group.subgraph.nodes().len() - group.sources.len();
            let node = Node::new("_elementwise_group", format!("group{}", group.index));
            Ok((operators > 1).then_some(node))
        })?;
        graph.write(rewrite)
    }
}

struct Group(Subgraph);

impl Group {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let graphs = remx_passes::subgraphs(&attrs.parse::<String>(SUBGRAPHS, None)?)?;
        let [graph] = &graphs[..] else { bail!("it needs one subgraph, not {}", graphs.len()) };
        Subgraph::open(&graph.to_json()).map(Self)
    }
}

/// A real backend would write `compute`, and run code that it has compiled from the graph.
#[operator]
impl Operator for Group {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        self.0.signature(signature);
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        self.0.shapes(shapes)
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        self.0.types(types)
    }

    fn compose(&self, forward: &Forward) -> Result<Vec<Value>> {
        Ok(self.0.call(forward.inputs().iter().copied()))
    }
}
