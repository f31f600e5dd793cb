//! Follows a product's factors back to the arrays that hold them, and its result on to where it is needed.

use std::collections::{BTreeMap, HashSet};

use remx_passes::{Entry, Graph, NodeId, Reads};
use remx_sdk::optimizer::HEAD_GRADIENTS;

use super::moves::{factor, is_reshape, placement, selection};
use super::view::View;
use crate::matrix::Batch;

/// Longer chains of moves are not followed, which keeps the time linear.
const MOST_MOVES: usize = 16;
/// A product keeps no array alive that is this many times as large as the part that it reads.
const MOST_KEPT: usize = 4;

/// Matrices in `entry`. Those are `factor` times a result, or an operand is `factor` times them.
#[derive(Clone)]
pub struct Located {
    pub entry: Entry,
    pub batch: Batch,
    pub factor: f32,
}

impl Located {
    pub fn transposed_if(self, is_transposed: bool) -> Self {
        if is_transposed { Self { batch: self.batch.transposed(), ..self } } else { self }
    }
}

/// Whether a product can read or write it with vectors.
fn has_runs(batch: &Batch) -> bool {
    batch.steps.contains(&1) && !batch.steps.contains(&0)
}

pub struct Folding<'a> {
    pub graph: &'a Graph,
    pub reads: Reads,
    pub readers: Vec<Vec<NodeId>>,
    /// For each node, the entry whose memory its output may be.
    owners: Vec<Entry>,
    /// What a barrier may write.
    unstable: HashSet<Entry>,
    /// The entries that products will write, so nothing may be read from before them.
    pub written: HashSet<Entry>,
}

impl<'a> Folding<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (reads, readers) = (graph.reads(), graph.readers());
        let (owners, unstable, written) = Default::default();
        let mut new = Self { graph, reads, readers, owners, unstable, written };
        for id in graph.ids() {
            let node = &graph[id];
            let owner = is_reshape(graph, id).then(|| new.owner(node.inputs[0]));
            new.owners.push(owner.unwrap_or(id.into()));
            if node.is_barrier() && node.op != HEAD_GRADIENTS {
                let owners: Vec<Entry> = node.inputs.iter().map(|&it| new.owner(it)).collect();
                new.unstable.extend(owners);
            }
        }
        new
    }

    fn owner(&self, entry: Entry) -> Entry {
        if entry.output == 0 { self.owners[entry.node.0] } else { entry }
    }

    /// Whether it can as well be read later.
    pub fn is_stable(&self, entry: Entry) -> bool {
        !self.unstable.contains(&self.owner(entry))
    }

    /// An operand of a product, which has this shape.
    pub fn factor(&self, entry: Entry, shape: [usize; 3]) -> Located {
        let whole = View::whole(shape.iter().product());
        self.source(entry, whole, shape, true, has_runs).expect("a dense array is a batch")
    }

    /// The earliest array from which this `view` of `entry` can be read as matrices that suit.
    pub fn source(
        &self,
        mut entry: Entry,
        mut view: View,
        shape: [usize; 3],
        may_scale: bool,
        suits: impl Fn(&Batch) -> bool,
    ) -> Option<Located> {
        let (graph, limit) = (self.graph, MOST_KEPT * self.graph.spec(entry).size());
        let (mut best, mut scale) = (None, 1.0);
        for _ in 0..MOST_MOVES {
            let is_cheap = graph.spec(entry).size() <= limit || graph[entry.node].is_variable();
            if let Some(batch) = view.as_batch(shape).filter(|batch| is_cheap && suits(batch)) {
                best = Some(Located { entry, batch, factor: scale });
            }
            let Some(&input) = graph[entry.node].inputs.first() else { break };
            if self.written.contains(&entry) || !self.is_stable(entry) || !self.is_stable(input) {
                break;
            } else if let Some(earlier) = selection(graph, entry).and_then(|it| it.select(&view)) {
                view = earlier;
            } else if let Some(own) =
                factor(graph, entry.node).filter(|_| may_scale && scale == 1.0)
            {
                scale = own;
            } else {
                break;
            }
            entry = input;
        }
        best
    }

    /// Where a result could go, step by step, as long as each value has one reader.
    fn way_of(&self, mut entry: Entry) -> Vec<(Entry, View, f32)> {
        let graph = self.graph;
        let mut way = vec![(entry, View::whole(graph.spec(entry).size()), 1.0)];
        while let ([reader], 1) = (&self.readers[entry.node.0][..], self.reads[entry])
            && let Some((_, view, scale)) = way.last().filter(|_| way.len() < MOST_MOVES)
            && let Some(input) = graph[*reader].inputs.iter().position(|&input| input == entry)
        {
            entry = (*reader).into();
            let moved = placement(graph, *reader, input).and_then(|it| it.select(view));
            way.push(match (moved, factor(graph, *reader)) {
                (Some(moved), _) => (entry, moved, *scale),
                (None, Some(own)) if *scale == 1.0 => (entry, view.clone(), own),
                _ => break,
            });
        }
        way
    }

    /// The last array that each of one kernel's results can be written to. Several results may be
    /// the parts of one array, as the gradients of queries, keys and values are.
    pub fn destinations(&self, results: &[(Entry, [usize; 3])]) -> Vec<Located> {
        let ways: Vec<_> = results.iter().map(|&(entry, _)| self.way_of(entry)).collect();
        let mut parts = BTreeMap::<NodeId, Vec<(usize, &View, f32)>>::new();
        for (result, way) in ways.iter().enumerate() {
            for (entry, view, scale) in way {
                parts.entry(entry.node).or_default().push((result, view, *scale));
            }
        }
        // For each array that is made of results alone, how many those are.
        let (mut counts, mut best) = (BTreeMap::<NodeId, usize>::new(), vec![None; results.len()]);
        for (&id, parts) in &parts {
            let arriving =
                self.graph[id].inputs.iter().map(|input| counts.get(&input.node).copied());
            let is_result = results.iter().any(|(entry, _)| entry.node == id);
            if !is_result && arriving.sum::<Option<usize>>() != Some(parts.len()) {
                continue;
            }
            counts.insert(id, parts.len());
            let locate = |&(result, view, factor): &(usize, &View, f32)| {
                let batch = view.as_batch(results[result].1).filter(has_runs)?;
                Some((result, Located { entry: id.into(), batch, factor }))
            };
            let views: Vec<&View> = parts.iter().map(|part| part.1).collect();
            if View::cover(&views, self.graph.spec(id).size())
                && let Some(located) = parts.iter().map(locate).collect::<Option<Vec<_>>>()
            {
                located.into_iter().for_each(|(result, it)| best[result] = Some(it));
            }
        }
        best.into_iter().map(|it| it.expect("a result can stay where it is")).collect()
    }
}
