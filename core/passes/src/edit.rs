//! The edits of a graph. None removes a node, so a [`NodeId`] stays valid until [`Graph::tidy`].

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Entry, Graph, Node, NodeId};

/// An attribute of a symbol's fused node: the names of the nodes that it stands for, joined by `+`.
pub const LAYERS: &str = "__layers__";

/// Lets [`Graph::replace`] visit only an entry's readers. It is brought up to date there, so other
/// edits only note which nodes they may have changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct ReaderIndex {
    /// A node and the position among its inputs. Some may read another entry by now.
    readers: FxHashMap<Entry, Vec<(NodeId, usize)>>,
    /// The nodes from here on are not listed yet.
    listed: usize,
    outdated: FxHashSet<NodeId>,
}

impl ReaderIndex {
    pub(crate) fn outdate(&mut self, id: NodeId) {
        if id.0 < self.listed {
            self.outdated.insert(id);
        }
    }

    fn update(&mut self, nodes: &[Node]) {
        let added = (self.listed..nodes.len()).map(NodeId);
        for id in std::mem::take(&mut self.outdated).into_iter().chain(added) {
            for (position, &input) in nodes[id.0].inputs.iter().enumerate() {
                self.readers.entry(input).or_default().push((id, position));
            }
        }
        self.listed = nodes.len();
    }
}

impl Graph {
    /// In a typed graph it runs just before its first reader, unless it replaces a node.
    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Adds a node that does the work of `old`: in a typed graph it runs at that place, and bears that
    /// node's layer names. The readers of `old` stay as they are.
    pub fn add_in_place_of(&mut self, old: NodeId, node: Node) -> NodeId {
        let id = self.add(node);
        self.succeed(old, id);
        id
    }

    /// Gives `new` the place and the origin of `old`, unless it has its own.
    fn succeed(&mut self, old: NodeId, new: NodeId) {
        if self[old].is_variable() || self[new].is_variable() {
            return;
        }
        if let Some(schedule) = &mut self.schedule {
            schedule.place_at(old, new);
        }
        if self[new].origin.is_none() {
            self.nodes[new.0].origin = self[old].origin.clone();
            self.nodes[new.0].absorbed = self[old].absorbed.clone();
        }
    }

    /// Makes whatever reads `old` read `new`, except for the node of `new` itself. The time follows
    /// the number of those readers and of the graph's results.
    pub fn replace(&mut self, old: impl Into<Entry>, new: impl Into<Entry>) {
        let (old, new) = (old.into(), new.into());
        let index = &mut self.reader_index;
        index.update(&self.nodes);
        for (reader, position) in index.readers.remove(&old).unwrap_or_default() {
            let input = self.nodes[reader.0].inputs.get_mut(position);
            if let Some(input) = input.filter(|input| **input == old) {
                *input = if reader == new.node { old } else { new };
                index.readers.entry(*input).or_default().push((reader, position));
            }
        }
        self.outputs.iter_mut().filter(|entry| **entry == old).for_each(|entry| *entry = new);
        self.succeed(old.node, new.node);
    }

    /// Changes every input and every result, all at once.
    pub fn reroute(&mut self, mut change: impl FnMut(Entry) -> Entry) {
        let inputs = self.nodes.iter_mut().flat_map(|node| &mut node.inputs);
        inputs.chain(&mut self.outputs).for_each(|entry| *entry = change(*entry));
        self.reader_index = ReaderIndex::default();
    }

    /// Puts `node` between `entry` and its readers. The entry becomes the node's first input.
    pub fn insert_after(&mut self, entry: impl Into<Entry>, mut node: Node) -> NodeId {
        let entry = entry.into();
        node.inputs.insert(0, entry);
        let id = self.add(node);
        self.replace(entry, id);
        id
    }

    /// Lets one node stand for several, such as those of a [`Match`](crate::Match). It takes the id of
    /// the last, and so its readers. If it has no name or states no outputs, it takes the last's name
    /// or first output. It bears the layer names of all, in a symbol as the attribute [`LAYERS`].
    ///
    /// # Panics
    /// If there are no members.
    pub fn fuse(&mut self, members: impl IntoIterator<Item = NodeId>, mut node: Node) -> NodeId {
        let members: Vec<NodeId> = members.into_iter().collect();
        let last = *members.last().expect("a fused node stands for at least one");
        if node.name.is_empty() {
            node.name.clone_from(&self[last].name);
        }
        if !self.is_typed() {
            let layers = members.iter().map(|&id| self[id].attr(LAYERS).unwrap_or(&self[id].name));
            node = node.with_attr(LAYERS, layers.collect::<Vec<_>>().join("+"));
        }
        if node.outputs.is_empty() {
            node.outputs.extend(self[last].outputs.first().cloned());
        }
        node.is_constant |= self[last].is_constant;
        for member in members.iter().map(|&id| &self[id]) {
            node.origin = node.origin.or_else(|| member.origin.clone());
            node.absorbed.extend(member.origin.iter().map(|origin| origin.index));
            node.absorbed.extend(&member.absorbed);
        }
        let own = node.origin.as_ref().map(|origin| origin.index);
        node.absorbed.retain(|&index| Some(index) != own);
        node.absorbed.sort_unstable();
        node.absorbed.dedup();
        self[last] = node;
        last
    }
}
