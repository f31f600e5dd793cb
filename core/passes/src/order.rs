//! The order in which nodes run.

use remx_sdk::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::{Entry, Graph, NodeId};

/// The places of a typed graph's nodes. One that has none runs just before its first reader.
#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    /// This many nodes are in order, so the place of each is its id.
    ordered: usize,
    /// The places of later ones.
    added: FxHashMap<NodeId, usize>,
}

impl Schedule {
    pub(crate) fn in_order(count: usize) -> Self {
        Self { ordered: count, added: FxHashMap::default() }
    }

    fn place(&self, id: NodeId) -> Option<usize> {
        if id.0 < self.ordered { Some(id.0) } else { self.added.get(&id).copied() }
    }

    /// Lets `new` run right after `old`, unless it has a place.
    pub(crate) fn place_at(&mut self, old: NodeId, new: NodeId) {
        if let (Some(place), None) = (self.place(old), self.place(new)) {
            self.added.insert(new, place);
        }
    }
}

impl Graph {
    /// Drops the nodes that no result needs, and renumbers the rest so that each follows its inputs.
    /// A cycle is an error.
    ///
    /// A symbol gets MXNet's order: depth first from the results. A typed graph keeps its order, its
    /// variables and its barriers, and it is an error if a node would have to pass a barrier.
    pub fn tidy(&mut self) -> Result<()> {
        let order = self.order()?;
        self.renumber(&order);
        Ok(())
    }

    pub(crate) fn order(&self) -> Result<Vec<NodeId>> {
        let results = || self.outputs.iter().map(|entry| entry.node);
        let Some(schedule) = &self.schedule else { return self.depth_first(results()) };
        if let Some(order) = self.present_order(schedule) {
            return Ok(order);
        }
        let is_barrier: Vec<bool> = self.nodes.iter().map(|node| node.is_barrier()).collect();
        let kept = self.ids().filter(|&id| is_barrier[id.0] || self[id].is_variable());
        let mut is_needed = vec![false; self.nodes.len()];
        self.depth_first(kept.chain(results()))?.iter().for_each(|id| is_needed[id.0] = true);

        let needed = self.ids().filter(|id| is_needed[id.0]);
        let mut placed: Vec<_> = needed.filter_map(|id| Some((schedule.place(id)?, id))).collect();
        placed.sort();
        let placed: Vec<NodeId> = placed.into_iter().map(|(_, id)| id).collect();
        let unread = self.ids().filter(|id| is_barrier[id.0]);
        let order = self.depth_first(placed.iter().copied().chain(results()).chain(unread))?;

        let found = order.iter().copied().filter(|&id| schedule.place(id).is_some());
        let (before, after) = (self.phases(placed.iter().copied()), self.phases(found));
        let moved = placed.iter().find(|id| before[id.0] != after[id.0]);
        let label = moved.map_or("", |&id| self[id].label());
        ensure!(moved.is_none(), "'{label}' would move past a node that has side effects");
        Ok(order)
    }

    /// The needed nodes of a typed graph, if none was added and each follows its inputs. Most passes
    /// leave most graphs so, and this takes a fraction of the time of sorting.
    fn present_order(&self, schedule: &Schedule) -> Option<Vec<NodeId>> {
        let mut is_needed = vec![false; schedule.ordered];
        (schedule.ordered == self.nodes.len()).then_some(())?;
        for result in &self.outputs {
            *is_needed.get_mut(result.node.0)? = true;
        }
        for (index, node) in self.nodes.iter().enumerate().rev() {
            is_needed[index] = is_needed[index] || node.is_variable() || node.is_barrier();
            if is_needed[index] {
                for input in &node.inputs {
                    *is_needed[..index].get_mut(input.node.0)? = true;
                }
            }
        }
        Some(self.ids().filter(|id| is_needed[id.0]).collect())
    }

    /// Numbers the nodes of `order` so that two have one number if neither is a barrier, and none
    /// runs between them.
    pub(crate) fn phases(&self, order: impl Iterator<Item = NodeId>) -> Vec<usize> {
        let (mut phases, mut phase) = (vec![0; self.nodes.len()], 0);
        for id in order {
            let step = usize::from(self[id].is_barrier());
            phases[id.0] = phase + step;
            phase += 2 * step;
        }
        phases
    }

    /// The roots and all that they need, each after its inputs.
    fn depth_first(&self, roots: impl Iterator<Item = NodeId>) -> Result<Vec<NodeId>> {
        let count = self.nodes.len();
        let (mut entered, mut finished) = (vec![false; count], vec![false; count]);
        let mut order = Vec::with_capacity(count);
        // A loop and not recursion, because graphs can be very deep.
        let (mut roots, mut path) = (roots, Vec::<(NodeId, std::slice::Iter<_>)>::new());
        loop {
            let next = match path.last_mut() {
                Some((_, inputs)) => inputs.next().map(|entry: &Entry| entry.node),
                None => roots.next(),
            };
            if let Some(id) = next {
                ensure!(id.0 < count, "the graph uses node {}, but has {count} nodes", id.0);
                if !finished[id.0] {
                    ensure!(!entered[id.0], "node '{}' depends on itself", self[id].label());
                    entered[id.0] = true;
                    path.push((id, self[id].inputs.iter()));
                }
            } else if let Some((id, _)) = path.pop() {
                finished[id.0] = true;
                order.push(id);
            } else {
                return Ok(order);
            }
        }
    }

    pub(crate) fn renumber(&mut self, order: &[NodeId]) {
        if let Some(schedule) = &mut self.schedule {
            *schedule = Schedule::in_order(order.len());
        }
        if self.ids().eq(order.iter().copied()) {
            return;
        }
        let mut position = vec![NodeId(0); self.nodes.len()];
        order.iter().enumerate().for_each(|(new, old)| position[old.0] = NodeId(new));
        let mut old: Vec<_> = std::mem::take(&mut self.nodes).into_iter().map(Some).collect();
        self.nodes.reserve_exact(order.len());
        self.nodes.extend(order.iter().filter_map(|id| old[id.0].take()));
        self.reroute(|entry| position[entry.node.0].output(entry.output));
    }
}
