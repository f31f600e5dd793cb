//! Replaces groups of nodes by nodes that hold them as subgraphs.

use std::collections::HashMap;

use remx_sdk::{Result, ensure};

use crate::{Entry, Graph, Node, NodeId, Selector, cycles, select};

/// How a value that crosses a subgraph's border more than once is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ports {
    /// As one input or output.
    Shared,
    /// As an input or output for each use, which is MXNet's default.
    PerUse,
}

/// A group of nodes that is up for review.
pub struct Candidate<'a> {
    /// Counts the candidates from 0.
    pub index: usize,
    /// A copy of the group. Its variables and outputs must keep their number and order.
    pub subgraph: Graph,
    /// For each of the subgraph's variables, the node that feeds it.
    pub sources: Vec<&'a Node>,
}

/// A place where an entry is read.
#[derive(Clone, Copy)]
enum Use {
    Input(NodeId, usize),
    Result(usize),
}

/// How a subgraph connects to the rest.
struct Border {
    /// For each input, one of the uses that it serves.
    inputs: Vec<Use>,
    /// Each use outside, and the output that serves it.
    outputs: Vec<(Use, usize)>,
}

impl Graph {
    /// Gathers the selected nodes into connected groups, and offers each to `review`. That returns
    /// `None` to leave the group as it is, or a node to take its place, which is then given its
    /// inputs and the subgraph. The graph is tidied before and after.
    ///
    /// A region is cut into several groups only if it lies on a cycle that joining each region
    /// into one node would make. The time is about linear in the size of the graph.
    pub fn partition(
        &mut self,
        mut selector: impl Selector,
        ports: Ports,
        mut review: impl FnMut(&mut Candidate) -> Result<Option<Node>>,
    ) -> Result<()> {
        ensure!(!self.is_typed(), "only a symbol can be partitioned");
        self.tidy()?;
        let readers = self.readers();
        let regions = select::regions(self, &readers, &mut selector)?;
        let groups = cycles::groups(self, &readers, &regions);
        let mut accepted = Vec::new();
        for (index, (group, exits)) in groups.iter().zip(self.exits(&groups)).enumerate() {
            let (subgraph, border) = self.extract(group, &exits, ports)?;
            let sources =
                border.inputs.iter().map(|&place| &self[self.entry(place).node]).collect();
            let mut candidate = Candidate { index, subgraph, sources };
            if let Some(mut node) = review(&mut candidate)? {
                let subgraph = candidate.subgraph;
                node.outputs = subgraph.outputs.iter().map(|&out| subgraph.inferred(out)).collect();
                node.subgraphs = vec![subgraph];
                accepted.push((node, border));
            }
        }
        self.connect(accepted);
        self.tidy()
    }

    fn entry(&self, place: Use) -> Entry {
        match place {
            Use::Input(reader, index) => self[reader].inputs[index],
            Use::Result(index) => self.outputs[index],
        }
    }

    fn entry_mut(&mut self, place: Use) -> &mut Entry {
        match place {
            Use::Input(reader, index) => &mut self[reader].inputs[index],
            Use::Result(index) => &mut self.outputs[index],
        }
    }

    /// For each group, the places outside it where it is read, sorted by what they read.
    fn exits(&self, groups: &[Vec<NodeId>]) -> Vec<Vec<Use>> {
        let mut group_of = vec![None; self.nodes.len()];
        for (index, group) in groups.iter().enumerate() {
            group.iter().for_each(|id| group_of[id.0] = Some(index));
        }
        let inputs_of = |id| (0..self[id].inputs.len()).map(move |index| Use::Input(id, index));
        let mut exits = vec![Vec::new(); groups.len()];
        for place in self.ids().flat_map(inputs_of).chain((0..self.outputs.len()).map(Use::Result))
        {
            if let Some(group) = group_of[self.entry(place).node.0]
                && !matches!(place, Use::Input(reader, _) if group_of[reader.0] == Some(group))
            {
                exits[group].push(place);
            }
        }
        exits.iter_mut().for_each(|places| places.sort_by_key(|&place| self.entry(place)));
        exits
    }

    fn extract(&self, group: &[NodeId], exits: &[Use], ports: Ports) -> Result<(Graph, Border)> {
        let nodes = group.iter().map(|&id| self[id].clone()).collect();
        let mut subgraph = Graph { nodes, ..Graph::default() };
        let inside = |entry: Entry| {
            group.binary_search(&entry.node).ok().map(|index| NodeId(index).output(entry.output))
        };

        let mut variables: HashMap<Entry, Vec<NodeId>> = HashMap::new();
        let mut served = Vec::new();
        for (position, &member) in group.iter().enumerate() {
            for (index, &entry) in self[member].inputs.iter().enumerate() {
                let inner = inside(entry).unwrap_or_else(|| {
                    let made = variables.entry(entry).or_default();
                    if made.is_empty() || ports == Ports::PerUse {
                        made.push(subgraph.add(self.variable_for(entry, made.len())));
                        served.push(Use::Input(member, index));
                    }
                    made[made.len() - 1].into()
                });
                subgraph[NodeId(position)].inputs[index] = inner;
            }
        }

        let mut outputs = Vec::new();
        for &place in exits {
            let entry = inside(self.entry(place)).expect("an exit reads its group");
            if ports == Ports::PerUse || subgraph.outputs.last() != Some(&entry) {
                subgraph.outputs.push(entry);
            }
            outputs.push((place, subgraph.outputs.len() - 1));
        }

        let order = subgraph.order()?;
        let variables = order.iter().filter_map(|id| id.0.checked_sub(group.len()));
        let inputs = variables.map(|variable| served[variable]).collect();
        subgraph.renumber(&order);
        Ok((subgraph, Border { inputs, outputs }))
    }

    /// The variable that stands for `entry` inside a subgraph, named as MXNet names it.
    fn variable_for(&self, entry: Entry, copy: usize) -> Node {
        let source = &self[entry.node];
        let name = match entry.output {
            _ if source.is_variable() => format!("{}{copy}", source.name),
            0 => format!("{}_output{copy}", source.name),
            output => format!("{}_output{output}{copy}", source.name),
        };
        let outputs = vec![self.inferred(entry)];
        Node { outputs, is_state: source.is_state, ..Node::variable(name) }
    }

    fn connect(&mut self, accepted: Vec<(Node, Border)>) {
        let added: Vec<_> =
            accepted.into_iter().map(|(node, border)| (self.add(node), border)).collect();
        // Outputs first: an input of one subgraph may come from another.
        for (id, border) in &added {
            for &(place, output) in &border.outputs {
                *self.entry_mut(place) = id.output(output);
            }
        }
        for (id, border) in added {
            self[id].inputs = border.inputs.iter().map(|&place| self.entry(place)).collect();
        }
    }
}
