//! A graph, and what a pass can learn about it.

use std::ops::{Index, IndexMut};

use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::{DType, Result, Spec};
use rustc_hash::FxHashMap;

use crate::edit::ReaderIndex;
use crate::order::Schedule;
use crate::{Entry, Inferred, Node, NodeId};

/// Nodes, and the entries that are the results. `graph[id]` is a node.
///
/// It is a symbol ([`Graph::read`]), or a *typed* graph ([`Graph::optimize`]), in which every shape and
/// type is known and the nodes run in a fixed order.
///
/// Edit in any order: writing it back sorts the nodes, and drops those that no result needs.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub outputs: Vec<Entry>,
    /// Only a typed graph has one.
    pub(crate) schedule: Option<Schedule>,
    pub(crate) reader_index: ReaderIndex,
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

    /// A pass that only edits the graph, and needs no options or arrays.
    pub fn pass(edit: impl Fn(&mut Self) -> Result<()> + Send + Sync + 'static) -> impl GraphPass {
        Edit(edit)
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

    /// Counts the reads by all nodes, also those that [`Graph::tidy`] would drop.
    pub fn reads(&self) -> Reads {
        let mut counts = FxHashMap::with_capacity_and_hasher(self.nodes.len(), Default::default());
        for &entry in self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs) {
            *counts.entry(entry).or_default() += 1;
        }
        Reads(counts)
    }

    /// The entries for the outputs that the node states.
    pub fn outputs_of(&self, id: NodeId) -> impl Iterator<Item = Entry> + use<> {
        (0..self[id].outputs.len()).map(move |output| id.output(output))
    }

    /// The node's inputs, and then its outputs.
    pub fn operands(&self, id: NodeId) -> impl Iterator<Item = Entry> {
        self[id].inputs.iter().copied().chain(self.outputs_of(id))
    }

    pub fn inferred(&self, entry: Entry) -> Inferred {
        self.known(entry).cloned().unwrap_or_default()
    }

    /// The entry's shape, if all of it was inferred.
    pub fn shape(&self, entry: impl Into<Entry>) -> Option<Vec<usize>> {
        self.known(entry.into())?.shape.as_ref()?.iter().map(|&dim| dim.try_into().ok()).collect()
    }

    pub fn dtype(&self, entry: impl Into<Entry>) -> Option<DType> {
        self.known(entry.into())?.dtype
    }

    /// The shape and the type of an entry of a typed graph.
    ///
    /// # Panics
    /// If they are not known.
    pub fn spec(&self, entry: impl Into<Entry>) -> Spec {
        let entry = entry.into();
        let Some((shape, dtype)) = self.shape(entry).zip(self.dtype(entry)) else {
            panic!("output {} of '{}' has no shape or type", entry.output, self[entry.node].label())
        };
        Spec::new(&shape, dtype)
    }

    /// Whether the entry has one of these types, and is not known to be empty.
    pub fn has_elements_of(&self, entry: impl Into<Entry>, dtypes: &[DType]) -> bool {
        self.known(entry.into()).is_some_and(|Inferred { shape, dtype }| {
            dtype.is_some_and(|dtype| dtypes.contains(&dtype))
                && !shape.iter().flatten().any(|&dim| dim == 0)
        })
    }

    fn known(&self, entry: Entry) -> Option<&Inferred> {
        self[entry.node].outputs.get(entry.output)
    }
}

struct Edit<F>(F);

impl<F: Fn(&mut Graph) -> Result<()> + Send + Sync + 'static> GraphPass for Edit<F> {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        self.0(&mut graph)?;
        graph.write(rewrite)
    }
}

/// How often each entry is an input or a result: `reads[entry]`.
pub struct Reads(FxHashMap<Entry, usize>);

impl Index<Entry> for Reads {
    type Output = usize;

    fn index(&self, entry: Entry) -> &usize {
        self.0.get(&entry).unwrap_or(&0)
    }
}

impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        self.nodes == other.nodes && self.outputs == other.outputs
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
        self.reader_index.outdate(id);
        &mut self.nodes[id.0]
    }
}
