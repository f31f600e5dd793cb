//! A symbol that a pass can edit.

use std::ops::{Index, IndexMut};

use remx_sdk::pass::Rewrite;
use remx_sdk::{DType, Result, ensure};

use crate::{Entry, Inferred, Node, NodeId};

/// Nodes, and the entries that are the results. `graph[id]` is a node.
///
/// Edit in any order: [`Graph::write`] sorts the nodes, and drops those that no result needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub outputs: Vec<Entry>,
}

impl Graph {
    /// The graph that a pass is given, with its shapes and types. Inputs come before their readers.
    pub fn read(rewrite: &Rewrite) -> Result<Self> {
        let mut graph = Self::from_json(&rewrite.json)?;
        let outputs = graph.nodes.iter_mut().flat_map(|node| &mut node.outputs);
        for (index, output) in outputs.enumerate() {
            output.shape = rewrite.shapes.get(index).cloned().flatten();
            output.dtype = rewrite.dtypes.get(index).copied().filter(|dtype| dtype.is_known());
        }
        Ok(graph)
    }

    /// Makes this the result of the pass.
    pub fn write(mut self, rewrite: &mut Rewrite) -> Result<()> {
        self.tidy()?;
        rewrite.json = self.to_json();
        Ok(())
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The nodes that exist now. The graph may be edited meanwhile.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId)
    }

    /// The calls of one operator.
    pub fn find(&self, op: &str) -> Vec<NodeId> {
        self.ids().filter(|&id| self[id].op == op).collect()
    }

    /// The graph's inputs. In a subgraph they match its node's inputs, in order.
    pub fn variables(&self) -> Vec<NodeId> {
        self.ids().filter(|&id| self[id].is_variable()).collect()
    }

    /// For each node, the nodes that read it: once for each such input.
    pub fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for id in self.ids() {
            self[id].inputs.iter().for_each(|input| readers[input.node.0].push(id));
        }
        readers
    }

    pub fn inferred(&self, entry: Entry) -> Inferred {
        self[entry.node].outputs.get(entry.output).cloned().unwrap_or_default()
    }

    /// The entry's shape, if all of it was inferred.
    pub fn shape(&self, entry: impl Into<Entry>) -> Option<Vec<usize>> {
        self.inferred(entry.into()).shape?.into_iter().map(|dim| dim.try_into().ok()).collect()
    }

    pub fn dtype(&self, entry: impl Into<Entry>) -> Option<DType> {
        self.inferred(entry.into()).dtype
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Makes whatever reads `old` read `new`, except for the node of `new` itself.
    pub fn replace(&mut self, old: impl Into<Entry>, new: impl Into<Entry>) {
        let (old, new) = (old.into(), new.into());
        let others = self.nodes.iter_mut().enumerate().filter(|(index, _)| *index != new.node.0);
        let uses = others.flat_map(|(_, node)| &mut node.inputs).chain(&mut self.outputs);
        uses.filter(|entry| **entry == old).for_each(|entry| *entry = new);
    }

    /// Puts `node` between `entry` and its readers. The entry becomes the node's first input.
    pub fn insert_after(&mut self, entry: impl Into<Entry>, mut node: Node) -> NodeId {
        let entry = entry.into();
        node.inputs.insert(0, entry);
        let id = self.add(node);
        self.replace(entry, id);
        id
    }

    /// Drops the nodes that no result needs, and renumbers the rest in MXNet's order: depth first
    /// from the results, each after its inputs. A cycle is an error.
    pub fn tidy(&mut self) -> Result<()> {
        let order = self.order()?;
        self.renumber(&order);
        Ok(())
    }

    pub(crate) fn order(&self) -> Result<Vec<NodeId>> {
        let count = self.nodes.len();
        let (mut entered, mut finished) = (vec![false; count], vec![false; count]);
        let mut order = Vec::with_capacity(count);
        // A loop and not recursion, because graphs can be very deep. The results are the root.
        let mut path = vec![(None, self.outputs.iter())];
        while let Some((owner, inputs)) = path.last_mut() {
            if let Some(&Entry { node, .. }) = inputs.next() {
                ensure!(node.0 < count, "the graph uses node {}, but has {count} nodes", node.0);
                if !finished[node.0] {
                    ensure!(!entered[node.0], "node '{}' depends on itself", self[node].name);
                    entered[node.0] = true;
                    path.push((Some(node), self[node].inputs.iter()));
                }
                continue;
            }
            if let Some(node) = *owner {
                finished[node.0] = true;
                order.push(node);
            }
            path.pop();
        }
        Ok(order)
    }

    pub(crate) fn renumber(&mut self, order: &[NodeId]) {
        let mut position = vec![NodeId(0); self.nodes.len()];
        order.iter().enumerate().for_each(|(new, old)| position[old.0] = NodeId(new));
        let mut old: Vec<_> = std::mem::take(&mut self.nodes).into_iter().map(Some).collect();
        self.nodes = order.iter().filter_map(|id| old[id.0].take()).collect();
        let uses = self.nodes.iter_mut().flat_map(|node| &mut node.inputs);
        uses.chain(&mut self.outputs).for_each(|entry| entry.node = position[entry.node.0]);
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Graph {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}
