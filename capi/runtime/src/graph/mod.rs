//! Graphs of prepared operators, and the one pipeline that compiles and runs them:
//! trace, differentiate, optimize, keep or recompute, split, plan, run.

mod constants;
mod describe;
mod differentiate;
pub mod eager;
mod gradient;
mod launch;
mod node;
pub mod observe;
mod op;
mod optimize;
mod passes;
mod plan;
mod program;
mod recipe;
mod recompute;
mod replay;
mod roots;
mod sparse;
pub(crate) mod trace;
mod watch;

use std::sync::Arc;

pub use describe::describe_call;
use differentiate::differentiate;
pub(crate) use gradient::{Gradient, Saved, Saving, Source};
pub(crate) use node::{Action, Label, Node};
pub(crate) use op::{Op, SharedOps};
pub(crate) use passes::Passes;
use plan::Plan;
pub(crate) use program::{HeadsSeen, Options, Program, Usage};
pub(crate) use recipe::Recipe;
use remx_abi::{Attr, Mode, Result, Spec, StorageKind};
pub(crate) use sparse::assign;
pub(crate) use watch::Watch;
pub use watch::{Monitor, Sight};

use crate::operator::{Config, by_role};

/// The index of a tensor in a graph.
pub(crate) type Value = usize;

/// The first values are the inputs. Nodes stand in the order in which they run.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub specs: Vec<Spec>,
    pub input_count: usize,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Value>,
}

/// Chooses the nodes that are replaced by their bodies.
type Expand = fn(&Node) -> Option<&Recipe>;

impl Graph {
    pub fn new(inputs: Vec<Spec>) -> Self {
        Self { input_count: inputs.len(), specs: inputs, ..Self::default() }
    }

    pub fn specs_of(&self, values: &[Value]) -> Vec<Spec> {
        values.iter().map(|&value| self.specs[value].clone()).collect()
    }

    /// Appends a node with new outputs of these specs, and returns them.
    pub fn push(&mut self, mut node: Node, outputs: Vec<Spec>) -> Vec<Value> {
        node.outputs = (self.specs.len()..).take(outputs.len()).collect();
        self.specs.extend(outputs);
        self.nodes.push(node);
        self.nodes[self.nodes.len() - 1].outputs.clone()
    }

    pub fn call(&mut self, op: Arc<Op>, inputs: Vec<Value>, label: Label) -> Vec<Value> {
        let outputs = op.outputs.clone();
        self.push(Node::new(Action::Call(op), inputs, label), outputs)
    }

    /// Appends a call of the operator of a role, and returns its output.
    fn call_role(
        &mut self,
        (role, attrs): (&str, Vec<Attr>),
        inputs: Vec<Value>,
        output: Spec,
        mode: Mode,
    ) -> Result<Value> {
        let config = Config::new(by_role(role)?, attrs, Some(inputs.len()))?;
        let op = Op::new(config, mode, self.specs_of(&inputs), &[Some(output)])?;
        Ok(self.call(op, inputs, Label::default())[0])
    }

    /// Appends the nodes of `other`, applied to `inputs`, and returns its outputs.
    pub fn inline(&mut self, other: &Self, inputs: &[Value], outer: &Label) -> Vec<Value> {
        let places = self.append(other, &other.nodes, inputs.to_vec(), outer, |_| None);
        other.outputs.iter().map(|&value| places[value]).collect()
    }

    /// Appends some nodes of `other`. `places` says where that graph's values are in this one, and
    /// is returned with the new ones.
    fn append<'a>(
        &mut self,
        other: &Self,
        nodes: impl IntoIterator<Item = &'a Node>,
        mut places: Vec<Value>,
        outer: &Label,
        expand: Expand,
    ) -> Vec<Value> {
        places.resize(other.specs.len(), Value::MAX);
        for node in nodes {
            let inputs: Vec<Value> = node.inputs.iter().map(|&value| places[value]).collect();
            let outputs = if let Some(Recipe { graph: body, .. }) = expand(node) {
                let label = node.full_label().within(outer);
                let inner = self.append(body, &body.nodes, inputs, &label, expand);
                body.outputs.iter().map(|&value| inner[value]).collect()
            } else {
                let (action, label) = (node.action.clone(), node.label.within(outer));
                let copy = Node { action, inputs, outputs: Vec::new(), label, ..*node };
                self.push(copy, other.specs_of(&node.outputs))
            };
            node.outputs.iter().zip(outputs).for_each(|(&value, place)| places[value] = place);
        }
        places
    }

    /// A graph of some of its nodes, with the given values as inputs and outputs. It also returns
    /// where each value is there.
    fn part<'a>(
        &self,
        nodes: impl IntoIterator<Item = &'a Node>,
        [inputs, outputs]: [&[Value]; 2],
        expand: Expand,
    ) -> (Self, Vec<Value>) {
        let mut places = vec![Value::MAX; self.specs.len()];
        inputs.iter().enumerate().for_each(|(place, &value)| places[value] = place);
        let mut part = Self::new(self.specs_of(inputs));
        let places = part.append(self, nodes, places, &Label::default(), expand);
        part.outputs = outputs.iter().map(|&value| places[value]).collect();
        (part, places)
    }

    /// As [`Graph::part`], with whatever the nodes and outputs take from elsewhere as its inputs. It
    /// returns those.
    fn cut(&self, nodes: &[&Node], outputs: &[Value]) -> (Self, Vec<Value>) {
        let mut is_known = self.flags(nodes.iter().flat_map(|node| &node.outputs));
        let read = nodes.iter().flat_map(|node| &node.inputs).chain(outputs).copied();
        let inputs: Vec<Value> =
            read.filter(|&value| !std::mem::replace(&mut is_known[value], true)).collect();
        (self.part(nodes.iter().copied(), [&inputs, outputs], |_| None).0, inputs)
    }

    fn inputs(&self) -> Vec<Value> {
        (0..self.input_count).collect()
    }

    fn expanded(&self, expand: Expand) -> (Self, Vec<Value>) {
        self.part(&self.nodes, [&self.inputs(), &self.outputs], expand)
    }

    /// With the bodies of the nodes that cannot be differentiated whole.
    fn differentiable(&self) -> Self {
        self.expanded(|node| node.op()?.differentiable_expansion()).0
    }

    /// Drops the nodes that nothing needs, and says which values are still read.
    fn prune(&mut self) -> Vec<bool> {
        let mut used = self.flags(&self.outputs);
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let stays = node.has_effects() || node.outputs.iter().any(|&value| used[value]);
            node.inputs.iter().for_each(|&value| used[value] |= stays);
            stays
        });
        self.nodes.reverse();
        used
    }

    /// For each value, whether it is among these.
    fn flags<'a>(&self, values: impl IntoIterator<Item = &'a Value>) -> Vec<bool> {
        let mut flags = vec![false; self.specs.len()];
        values.into_iter().for_each(|&value| flags[value] = true);
        flags
    }

    fn mutated_values(&self) -> Vec<bool> {
        self.flags(self.nodes.iter().flat_map(Node::mutated))
    }

    /// The storage of each value. Head gradients count as dense.
    fn infer_storage(&self, inputs: &[StorageKind]) -> Result<Vec<StorageKind>> {
        let mut kinds = inputs.to_vec();
        kinds.resize(self.specs.len(), StorageKind::DENSE);
        for node in &self.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|&value| kinds[value]).collect();
            let outputs = match &node.action {
                Action::Call(op) if inputs.iter().any(|it| it.is_sparse()) || op.makes_sparse() => {
                    op.infer_storage(&inputs, &[])?.1
                }
                Action::Tap(_) => inputs,
                _ => continue,
            };
            node.outputs.iter().zip(outputs).for_each(|(&value, kind)| kinds[value] = kind);
        }
        Ok(kinds)
    }
}
