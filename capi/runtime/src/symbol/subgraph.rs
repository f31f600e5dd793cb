//! Symbols that become the inside of a node: the bodies of loops and conditions.

use std::sync::Arc;

use remx_abi::{Result, SUBGRAPHS, ensure, error};
use rustc_hash::FxHashMap;

use super::{Attrs, Label, Node, Output, Symbol, attrs};
use crate::operator::Config;

/// The frontend gives this attribute to each node that it makes for a body.
const SCOPE: &str = "__subgraph_name__";

fn scope(node: &Node) -> Option<String> {
    node.label.read().attrs.get(SCOPE).cloned()
}

impl Symbol {
    /// Replaces what a body reads from outside its scope by variables. Returns the body, and what
    /// the variables stand for: each is named after that symbol's output.
    pub fn cut_subgraph(&self) -> (Self, Vec<Self>) {
        let Some(own) = self.outputs.first().and_then(|first| scope(&first.node)) else {
            return (self.clone(), Vec::new());
        };
        let is_inside = |node: &Node| scope(node).as_ref() == Some(&own);
        let mut copies = FxHashMap::<*const Node, Arc<Node>>::default();
        let (mut variables, mut outside) = (FxHashMap::default(), Vec::new());
        let mut find = |copies: &FxHashMap<_, Arc<Node>>, old: &Output| {
            let address = Arc::as_ptr(&old.node);
            if let Some(copy) = copies.get(&address) {
                return Output { node: copy.clone(), index: old.index };
            }
            let cut = || {
                let source = Self { outputs: vec![old.clone()] };
                let variable = Node::variable(source.output_names().remove(0), Attrs::new());
                outside.push(source);
                variable
            };
            variables.entry((address, old.index)).or_insert_with(cut).clone()
        };
        for node in self.nodes().into_iter().filter(|node| is_inside(node)) {
            let inputs = node.inputs.iter().map(|input| find(&copies, input)).collect();
            copies.insert(Arc::as_ptr(&node), Node::new(node.label.read().clone(), inputs));
        }
        let outputs = self.outputs.iter().map(|output| find(&copies, output)).collect();
        (Self { outputs }, outside)
    }

    /// Its operator and attributes, without its name and inputs.
    pub fn to_atomic(&self) -> Result<Self> {
        let label = self.only_node().map(|node| node.label.read().clone());
        let label = label.filter(|label| label.config.is_some());
        let label = label
            .ok_or_else(|| error!("the symbol must be one operator, not a group or a variable"))?;
        let node = Node::new(Label { name: String::new(), ..label }, Vec::new());
        Ok(Self { outputs: node.visible_outputs() })
    }

    /// Moves the first `arguments` into an operator that is waiting for subgraphs. Returns the
    /// operator, and the arguments that are left.
    pub(super) fn take_subgraphs<'a>(&self, arguments: &'a [Self]) -> Result<(Self, &'a [Self])> {
        let label = self.only_node().map(|node| node.label.read().clone());
        let waiting =
            label.filter(|label| !label.attrs.contains_key(SUBGRAPHS)).and_then(|label| {
                let config = label.config.clone()?;
                (config.operator.schema.graph_inputs > 0).then_some((label, config))
            });
        let Some((mut label, config)) = waiting else { return Ok((self.clone(), arguments)) };
        let count = config.operator.schema.graph_inputs as usize;
        ensure!(arguments.len() >= count, "{} needs {count} subgraphs", config.name());
        let (graphs, rest) = arguments.split_at(count);
        let json = |graph: &Self| Ok(graph.listing().complete()?.to_json());
        let graphs = graphs.iter().map(json).collect::<Result<Vec<_>>>()?;
        label.attrs.insert(SUBGRAPHS.into(), format!("[{}]", graphs.join(",")));
        label.config = Some(Config::from_user(config.slot, attrs::pairs(&label.attrs), None)?);
        Ok((Self { outputs: Node::new(label, Vec::new()).visible_outputs() }, rest))
    }
}
