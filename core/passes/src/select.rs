//! Grows regions of connected nodes, as a selector directs.

use remx_sdk::{Result, ensure};

use crate::{Graph, Node, NodeId};

/// Chooses the nodes for [`Graph::partition`]. Any `|node: &Node| -> bool` is one.
///
/// It is never asked about a variable, nor about a node that a region already has.
#[allow(unused_variables)]
pub trait Selector {
    /// Whether a region may start here. Nodes are offered in the graph's order.
    fn select(&mut self, graph: &Graph, node: NodeId) -> Result<bool>;

    /// Whether the region takes in a node that `member` reads.
    fn select_input(&mut self, graph: &Graph, member: NodeId, input: NodeId) -> Result<bool> {
        self.select(graph, input)
    }

    /// Whether the region takes in a node that reads `member`.
    fn select_output(&mut self, graph: &Graph, member: NodeId, reader: NodeId) -> Result<bool> {
        self.select(graph, reader)
    }

    /// Which members to keep, once the region is fully grown. Later regions may take the others.
    fn filter(&mut self, graph: &Graph, members: &[NodeId]) -> Result<Vec<NodeId>> {
        Ok(members.to_vec())
    }
}

impl<F: FnMut(&Node) -> bool> Selector for F {
    fn select(&mut self, graph: &Graph, node: NodeId) -> Result<bool> {
        Ok(self(&graph[node]))
    }
}

/// Each node's region, if it has one. Regions are numbered below the count of nodes.
pub(crate) fn regions(
    graph: &Graph,
    readers: &[Vec<NodeId>],
    selector: &mut impl Selector,
) -> Result<Vec<Option<usize>>> {
    let mut regions = vec![None; graph.nodes.len()];
    let is_free =
        |regions: &[Option<usize>], id: NodeId| regions[id.0].is_none() && !graph[id].is_variable();
    for seed in graph.ids() {
        if !(is_free(&regions, seed) && selector.select(graph, seed)?) {
            continue;
        }
        let region = Some(seed.0);
        regions[seed.0] = region;
        let (mut members, mut visited) = (vec![seed], 0);
        while let Some(&member) = members.get(visited) {
            visited += 1;
            for input in graph[member].inputs.iter().map(|entry| entry.node) {
                if is_free(&regions, input) && selector.select_input(graph, member, input)? {
                    regions[input.0] = region;
                    members.push(input);
                }
            }
            for &reader in &readers[member.0] {
                if is_free(&regions, reader) && selector.select_output(graph, member, reader)? {
                    regions[reader.0] = region;
                    members.push(reader);
                }
            }
        }
        members.sort_unstable();
        members.iter().for_each(|member| regions[member.0] = None);
        for kept in selector.filter(graph, &members)? {
            ensure!(
                members.binary_search(&kept).is_ok(),
                "the selector's filter kept node {}, which was not a candidate",
                kept.0
            );
            regions[kept.0] = region;
        }
    }
    Ok(regions)
}
