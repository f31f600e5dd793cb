//! Cuts regions into groups that can each become one node without making a cycle.
//!
//! The nodes are put in an order in which they could run, with one region at a time running for as
//! long as it can. Such a turn is unbroken in that order, so no path leaves it and comes back.

use crate::{Graph, NodeId};

/// Connected groups, each in the graph's order. The graph must be tidy.
pub(crate) fn groups(
    graph: &Graph,
    readers: &[Vec<NodeId>],
    regions: &[Option<usize>],
) -> Vec<Vec<NodeId>> {
    let mut turns = turns(graph, readers, regions);
    let mut groups = Vec::new();
    for seed in graph.ids() {
        let Some(turn) = turns[seed.0].take() else { continue };
        let (mut group, mut visited) = (vec![seed], 0);
        while let Some(&member) = group.get(visited) {
            visited += 1;
            let inputs = graph[member].inputs.iter().map(|entry| &entry.node);
            for &neighbour in inputs.chain(&readers[member.0]) {
                if turns[neighbour.0].take_if(|other| *other == turn).is_some() {
                    group.push(neighbour);
                }
            }
        }
        group.sort_unstable();
        groups.push(group);
    }
    groups
}

/// The turn in which each node of a region runs. Other nodes run as early as they can.
fn turns(graph: &Graph, readers: &[Vec<NodeId>], regions: &[Option<usize>]) -> Vec<Option<usize>> {
    let count = graph.nodes.len();
    let outside = count;
    let queue_of = |id: NodeId| regions[id.0].unwrap_or(outside);
    let mut missing: Vec<usize> = graph.nodes.iter().map(|node| node.inputs.len()).collect();
    let mut ready = vec![Vec::new(); count + 1];
    graph.ids().filter(|id| missing[id.0] == 0).for_each(|id| ready[queue_of(id)].push(id));

    let mut turns = vec![None; count];
    for (turn, next) in priorities(graph, regions).into_iter().enumerate() {
        if regions[next.0].is_none() || turns[next.0].is_some() {
            continue;
        }
        for queue in [outside, queue_of(next)] {
            while let Some(id) = ready[queue].pop() {
                turns[id.0] = regions[id.0].and(Some(turn));
                for &reader in &readers[id.0] {
                    missing[reader.0] -= 1;
                    if missing[reader.0] == 0 {
                        ready[queue_of(reader)].push(reader);
                    }
                }
            }
        }
    }
    turns
}

/// The nodes, each after its inputs, and a region only after all that it needs and does not feed.
/// So a region that lies on no cycle runs in one turn, and stays whole.
fn priorities(graph: &Graph, regions: &[Option<usize>]) -> Vec<NodeId> {
    let count = graph.nodes.len();
    let unit = |id: NodeId| regions[id.0].map_or(id.0, |region| count + region);
    let (mut forward, mut backward) = (vec![Vec::new(); 2 * count], vec![Vec::new(); 2 * count]);
    for id in graph.ids() {
        for input in &graph[id].inputs {
            forward[unit(input.node)].push(unit(id));
            backward[unit(id)].push(unit(input.node));
        }
    }
    let components = strong_components(&forward, &backward);
    let mut order: Vec<NodeId> = graph.ids().collect();
    order.sort_by_key(|&id| components[unit(id)]);
    order
}

/// Kosaraju's algorithm. Along an edge the component's number never falls.
fn strong_components(forward: &[Vec<usize>], backward: &[Vec<usize>]) -> Vec<usize> {
    let mut seen = vec![false; forward.len()];
    let finished: Vec<usize> =
        (0..forward.len()).flat_map(|root| search(forward, root, &mut seen)).collect();
    seen.fill(false);
    let mut components = vec![0; forward.len()];
    for (number, &root) in finished.iter().rev().enumerate() {
        search(backward, root, &mut seen).into_iter().for_each(|unit| components[unit] = number);
    }
    components
}

/// What is newly reached from `root`, in the order in which a depth-first search finishes.
fn search(edges: &[Vec<usize>], root: usize, seen: &mut [bool]) -> Vec<usize> {
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    if !std::mem::replace(&mut seen[root], true) {
        path.push((root, edges[root].iter()));
    }
    while let Some((unit, targets)) = path.last_mut() {
        if let Some(&target) = targets.find(|&&target| !seen[target]) {
            seen[target] = true;
            path.push((target, edges[target].iter()));
        } else {
            finished.push(*unit);
            path.pop();
        }
    }
    finished
}
