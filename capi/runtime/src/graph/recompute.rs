//! Trades time for memory: the backward pass computes values again that would have been saved.

use std::ops::Range;

use remx_abi::Traits;

use super::differentiate::Joint;
use super::{Graph, Node, Value};

/// A segment holds at most this share of all saved bytes. Only one is in memory at a time, and the last
/// is not computed twice. More segments would save little, since each leaves a checkpoint.
const SEGMENTS: usize = 8;

impl Joint {
    /// Only the nodes with `force_mirroring` are repeated, unless it is to be done `everywhere`.
    pub(super) fn recompute(&mut self, everywhere: bool) {
        let (forward, between, backward) = self.split();
        let (graph, is_mutated) = (&self.graph, self.graph.mutated_values());
        let mut is_dropped = match everywhere {
            true => between_checkpoints(graph, forward, backward),
            false => graph.flags(outputs(forward, |node| node.label.is_mirrored)),
        };
        let kept = outputs(forward, |node| node.is_constant || !node.is_repeatable(&is_mutated));
        kept.chain(&between.inputs).for_each(|&value| is_dropped[value] = false);
        if !is_dropped.contains(&true) {
            return;
        }
        let (makers, start) = (makers(graph, forward), forward.len() + 1);
        let (mut is_repeated, graph) = (vec![false; start], &mut self.graph);
        let mut places: Vec<Value> = (0..graph.specs.len()).collect();
        for mut node in graph.nodes.split_off(start) {
            // Each is repeated once, just before its first reader.
            let (mut needed, mut pending) = (Vec::new(), node.inputs.clone());
            while let Some(value) = pending.pop() {
                if is_dropped[value] && !std::mem::replace(&mut is_repeated[makers[value]], true) {
                    needed.push(makers[value]);
                    pending.extend(&graph.nodes[makers[value]].inputs);
                }
            }
            needed.sort_unstable();
            for maker in needed {
                let mut again = graph.nodes[maker].clone();
                again.inputs.iter_mut().for_each(|value| *value = places[*value]);
                let originals = again.outputs.clone();
                let copies = originals.iter().zip(graph.push(again, graph.specs_of(&originals)));
                copies.filter(|(it, _)| is_dropped[**it]).for_each(|(&it, copy)| places[it] = copy);
            }
            node.inputs.iter_mut().for_each(|value| *value = places[*value]);
            graph.nodes.push(node);
        }
    }
}

fn outputs(nodes: &[Node], chosen: impl Fn(&Node) -> bool) -> impl Iterator<Item = &Value> {
    nodes.iter().filter(move |node| chosen(node)).flat_map(|node| &node.outputs)
}

/// For each value of these nodes, the place of the one that makes it.
fn makers(graph: &Graph, nodes: &[Node]) -> Vec<usize> {
    let mut makers = vec![usize::MAX; graph.specs.len()];
    for (place, node) in nodes.iter().enumerate() {
        node.outputs.iter().for_each(|&value| makers[value] = place);
    }
    makers
}

/// The values that stay inside a segment of the forward pass other than the last.
fn between_checkpoints(graph: &Graph, forward: &[Node], backward: &[Node]) -> Vec<bool> {
    let mut is_saved = graph.flags(backward.iter().flat_map(|node| &node.inputs));
    let mut last_reads = vec![0; graph.specs.len()];
    // For each node: the saved bytes that it makes, and the change in the bytes that are alive.
    let (mut saved, mut changes) = (vec![0; forward.len()], vec![0isize; forward.len() + 1]);
    for (place, node) in forward.iter().enumerate().rev() {
        node.inputs.iter().for_each(|&value| last_reads[value] = last_reads[value].max(place));
        let is_view = node.op().is_some_and(|op| op.config.has(Traits::SAME_BYTES));
        if let (true, &[base, ..], &[view, ..]) = (is_view, &node.inputs[..], &node.outputs[..]) {
            is_saved[base] |= std::mem::take(&mut is_saved[view]);
        }
        for &value in &node.outputs {
            let bytes = graph.specs[value].bytes();
            saved[place] += if is_saved[value] { bytes } else { 0 };
            changes[place + 1] += bytes as isize;
            changes[last_reads[value].max(place) + 1] -= bytes as isize;
        }
    }
    (1..changes.len()).for_each(|place| changes[place] += changes[place - 1]);
    let inside = segments(&saved, &changes).into_iter().skip(1).flat_map(|segment| {
        let (end, last_reads) = (segment.end, &last_reads);
        outputs(&forward[segment], |_| true).filter(move |&&value| last_reads[value] < end)
    });
    graph.flags(inside)
}

/// From the last to the first. Each starts where the fewest bytes are `alive`, of the places that
/// make it between half and all of its greatest size.
fn segments(saved: &[usize], alive: &[isize]) -> Vec<Range<usize>> {
    let (budget, mut segments) = (saved.iter().sum::<usize>() / SEGMENTS, Vec::new());
    let mut end = saved.len();
    while end > 0 {
        let (mut start, mut size) = (end - 1, 0);
        for place in (0..end).rev() {
            let was_small = size < budget / 2;
            size += saved[place];
            if size > budget && !was_small {
                break;
            }
            if was_small || alive[place] <= alive[start] {
                start = place;
            }
        }
        segments.push(start..end);
        end = start;
    }
    segments
}
