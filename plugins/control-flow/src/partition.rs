//! The backends `default` and `default_v2`, which gather the operators that they are told into
//! `_CachedOp` nodes.

use remx_passes::{Graph, Node, Ports};
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::prelude::*;

struct ByNames;

impl GraphPass for ByNames {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let listed = rewrite.options.iter().filter(|(key, _)| key == "op_names");
        let words = listed.flat_map(|(_, names)| names.split(|c: char| "[](),'\" ".contains(c)));
        let names: Vec<String> = words.map(str::to_owned).collect();
        let mut graph = Graph::read(rewrite)?;
        graph.partition(
            |node: &Node| names.contains(&node.op),
            Ports::Shared,
            |group| Ok(Some(Node::new("_CachedOp", format!("_CachedOp{}", group.index)))),
        )?;
        graph.write(rewrite)
    }
}

register!(|offers| {
    offers.graph_pass("default", ByNames);
    offers.graph_pass("default_v2", ByNames);
});
