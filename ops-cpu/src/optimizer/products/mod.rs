//! Lets products take over the transposes, slices and scalings around them, and makes the products
//! and the softmax of an attention one node in each pass.

mod folding;
mod moves;
mod product;
mod scores;
mod steps;
mod view;

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Graph, Node, NodeId, VIEW};
use remx_sdk::Result;

use self::folding::Folding;
use self::product::Product;
use self::scores::Search;
use self::steps::Results;
use self::view::View;
use super::{f32_call, is_f32};

/// A new node, the nodes whose work it does, and the entries that its outputs stand for.
struct Fused {
    node: Node,
    members: Vec<NodeId>,
    entries: Vec<Entry>,
}

pub fn fuse(graph: &mut Graph) -> Result<()> {
    drop_idle_moves(graph);
    if !graph.ids().any(|id| Product::of(graph, id).is_some()) {
        return Ok(());
    }
    let mut moved = HashMap::new();
    for Fused { node, members, entries } in plan(graph) {
        // The last member's id goes to the new node, whose outputs are not the old one's.
        let last = members[members.len() - 1];
        let place = graph.add_in_place_of(last, graph[last].clone());
        let id = graph.fuse(members.into_iter().chain([place]), node);
        moved.extend(entries.into_iter().zip(graph.outputs_of(id)));
    }
    graph.reroute(|entry| *moved.get(&entry).unwrap_or(&entry));
    graph.tidy()
}

/// A transpose of axes of length 1 moves nothing, as when one token is decoded.
fn drop_idle_moves(graph: &mut Graph) {
    let may_write =
        |node: &Node| node.is_barrier() && node.op != remx_sdk::optimizer::HEAD_GRADIENTS;
    if graph.nodes().iter().any(may_write) {
        return;
    }
    for id in graph.ids() {
        if ["transpose", "SwapAxis", "_spread"].contains(&graph[id].op.as_str())
            && moves::selection(graph, id.into()) == Some(View::whole(graph.spec(id).size()))
        {
            graph.fuse([id], Node::new(VIEW, "").with_inputs([graph[id].inputs[0]]));
        }
    }
}

fn plan(graph: &Graph) -> Vec<Fused> {
    let mut folding = Folding::new(graph);
    let count_barriers = |count: &mut usize, node: &Node| {
        *count += usize::from(node.is_barrier());
        Some(*count)
    };
    let phases: Vec<usize> = graph.nodes().iter().scan(0, count_barriers).collect();
    let attentions = Search::new(&folding).attentions(&phases);
    let results = |attention| {
        let passes = scores::Attention::passes(attention, &phases).into_iter();
        passes.map(|pass| (Results::of(&folding, attention, &pass), pass)).collect::<Vec<_>>()
    };
    let results: Vec<_> = attentions.iter().map(results).collect();
    let members: HashSet<_> = attentions.iter().flat_map(|it| it.members.keys()).collect();
    let others =
        graph.ids().filter(|id| !members.contains(id)).filter_map(|id| Product::of(graph, id));
    let others: Vec<_> = others
        .map(|it| (it, folding.destinations(&[(it.id.into(), it.result)]).remove(0)))
        .collect();
    folding.written.extend(results.iter().flatten().flat_map(|(results, _)| results.entries()));
    folding.written.extend(others.iter().map(|(_, out)| out.entry));

    let mut all = Vec::new();
    for (attention, passes) in attentions.iter().zip(results) {
        let fused = |(results, members): (Results, Vec<NodeId>)| {
            Some(Fused {
                node: results.node(&folding, attention)?,
                members,
                entries: results.entries(),
            })
        };
        let passes = passes.into_iter().filter(|(results, _)| !results.entries().is_empty());
        all.extend(passes.map(fused).collect::<Option<Vec<_>>>().into_iter().flatten());
    }
    all.extend(others.into_iter().filter_map(|(product, out)| {
        let (members, entries) = (vec![product.id], vec![out.entry]);
        Some(Fused { node: product.folded(&folding, out)?, members, entries })
    }));
    all
}
