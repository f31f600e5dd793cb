//! Trades time for memory: the backward pass computes values again that would have been saved.

use std::ops::Range;

use remx_abi::Traits;

use super::differentiate::Joint;
use super::{Graph, Node, Value};

/// The numbers of segments that are tried. More are smaller, but each leaves a checkpoint.
const SEGMENT_COUNTS: [usize; 10] = [3, 4, 5, 6, 8, 11, 16, 24, 40, 64];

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
    let inside = leanest_segments(&saved, &changes).into_iter().skip(1).flat_map(|segment| {
        let (end, last_reads) = (segment.end, &last_reads);
        outputs(&forward[segment], |_| true).filter(move |&&value| last_reads[value] < end)
    });
    graph.flags(inside)
}

/// Of the cuts that need nearly the least memory, the one with the fewest segments. Its last segment,
/// which is not computed twice, is the longest.
fn leanest_segments(saved: &[usize], alive: &[isize]) -> Vec<Range<usize>> {
    let total: usize = saved.iter().sum();
    let cuts = SEGMENT_COUNTS.map(|count| segments(saved, alive, total / count));
    // A segment is in memory together with the checkpoints up to its own.
    let peak = |cut: &Vec<Range<usize>>| {
        let (mut checkpoints, mut peak) = (0, 0);
        for segment in cut.iter().rev() {
            checkpoints += alive[segment.start] as usize;
            peak = peak.max(checkpoints + saved[segment.clone()].iter().sum::<usize>());
        }
        peak
    };
    let least = cuts.iter().map(peak).min().unwrap_or_default();
    cuts.into_iter().find(|cut| peak(cut) <= least + least / 8).unwrap_or_default()
}

/// From the last to the first. Each starts where the fewest bytes are `alive`, of the places that
/// make it save between half and all of the `budget`.
fn segments(saved: &[usize], alive: &[isize], budget: usize) -> Vec<Range<usize>> {
    let (mut end, mut segments) = (saved.len(), Vec::new());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_cut_into_about_its_square_root_where_little_is_alive() {
        let alive: Vec<isize> =
            (0..=400).map(|place| if place % 2 == 0 { 10 } else { 30 }).collect();
        let cut = leanest_segments(&[10; 400], &alive);
        assert!((11..=24).contains(&cut.len()), "{cut:?}");
        assert!(cut.iter().all(|segment| segment.start % 2 == 0));
        assert!(cut.iter().rev().flat_map(Clone::clone).eq(0..400));
    }
}
