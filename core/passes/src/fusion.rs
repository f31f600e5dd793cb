//! Merges the formulas of a typed graph, so that the values between them are never stored.

use std::borrow::Cow;

use remx_sdk::expr::{Formula, Primitive};
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Expr, Result};
use rustc_hash::FxHashMap;

use crate::{Entry, Graph, Node, NodeId, Reads};

/// A group with more would not keep its tiles in the first-level cache.
const MOST_TERMS: usize = 128;
const MOST_INPUTS: usize = 24;

/// Those of a node's `inputs` that its formula reads.
fn read_inputs(formula: &Formula, inputs: &[Entry]) -> impl Iterator<Item = Entry> {
    let terms = formula.terms().iter().filter(|term| term.primitive == Primitive::INPUT);
    terms.map(|term| inputs[term.operands[0] as usize])
}

fn add_new(list: &mut Vec<Entry>, entries: impl Iterator<Item = Entry>) {
    for entry in entries {
        if !list.contains(&entry) {
            list.push(entry);
        }
    }
}

impl Graph {
    /// The node's formula, if that is computed in `f32` and gives outputs of one shape, which are not
    /// empty. Such a node may be replaced by [`Node::expression`].
    pub fn f32_formula(&self, id: NodeId) -> Option<Cow<'_, Formula>> {
        let node = &self[id];
        let (formula, first) = (node.formula()?, node.outputs.first()?);
        let is_f32 = |inputs: &mut dyn Iterator<Item = Entry>| {
            let dtypes = inputs.chain(self.outputs_of(id)).filter_map(|entry| self.dtype(entry));
            formula.compute_type(dtypes) == DType::F32
        };
        let suits = !node.is_barrier()
            && !node.traits().has(Traits::SAME_BYTES)
            && formula.results().len() == node.outputs.len()
            && formula.input_count() <= node.inputs.len()
            && is_f32(&mut node.inputs.iter().copied())
            // A node that is rewritten may lose the inputs that it does not read.
            && is_f32(&mut read_inputs(&formula, &node.inputs))
            && !first.shape.as_ref()?.contains(&0)
            && node.outputs.iter().all(|output| output.shape == first.shape);
        suits.then_some(formula)
    }

    /// Merges each formula with those that feed it. A value of one of the `register_types` may then
    /// stay in a register, rounded to its type. The graph is tidied before and after.
    pub fn fuse_formulas(&mut self, register_types: &[DType]) -> Result<()> {
        self.tidy()?;
        let mut fusion = Fusion {
            graph: self,
            register_types,
            reads: self.reads(),
            formulas: self.ids().map(|id| self.f32_formula(id)).collect(),
            groups: Vec::with_capacity(self.nodes.len()),
            owners: self.ids().collect(),
            barrier: NodeId(0),
        };
        self.ids().for_each(|id| fusion.push(id));
        let groups = std::mem::take(&mut fusion.groups).into_iter().flatten();
        let merged: Vec<_> = groups
            .filter(|group| group.members.len() > 1)
            .map(|group| (fusion.merge(&group), group.members))
            .collect();
        let mut moved = FxHashMap::default();
        for ((node, outputs), members) in merged {
            let id = self.fuse(members, node);
            moved.extend(outputs.into_iter().zip(self.outputs_of(id)));
        }
        self.reroute(|entry| moved.get(&entry).copied().unwrap_or(entry));
        self.tidy()
    }
}

/// Formulas that run as one, at the place of the last.
struct Group {
    members: Vec<NodeId>,
    /// What they read from outside.
    inputs: Vec<Entry>,
    /// An upper bound.
    terms: usize,
    /// No other node has read a result yet, so it can still move.
    is_open: bool,
}

struct Fusion<'a> {
    graph: &'a Graph,
    register_types: &'a [DType],
    reads: Reads,
    formulas: Vec<Option<Cow<'a, Formula>>>,
    /// For each node so far, the group that ends with it.
    groups: Vec<Option<Group>>,
    /// For each node, the last member of its group.
    owners: Vec<NodeId>,
    /// The last one so far.
    barrier: NodeId,
}

impl Fusion<'_> {
    fn made(&self, members: &[NodeId]) -> impl Iterator<Item = Entry> {
        members.iter().flat_map(|&id| self.graph.outputs_of(id))
    }

    fn push(&mut self, id: NodeId) {
        let graph = self.graph;
        if graph[id].is_barrier() {
            self.barrier = id;
        }
        let group = self.gather(id);
        let members = group.as_ref().map_or(std::slice::from_ref(&id), |group| &group.members);
        members.iter().for_each(|member| self.owners[member.0] = id);
        for input in &graph[id].inputs {
            if let Some(Some(source)) = self.groups.get_mut(self.owners[input.node.0].0) {
                source.is_open = false;
            }
        }
        self.groups.push(group);
    }

    /// If the node is a formula, a group of it and of the groups that can move to it.
    fn gather(&mut self, id: NodeId) -> Option<Group> {
        let (graph, formula) = (self.graph, self.formulas[id.0].as_deref()?);
        let mut inputs = Vec::new();
        add_new(&mut inputs, read_inputs(formula, &graph[id].inputs));
        let mut group =
            Group { members: vec![id], inputs, terms: formula.terms().len(), is_open: true };
        for &input in &graph[id].inputs {
            let owner = self.owners[input.node.0];
            let Some(earlier) = &self.groups[owner.0] else { continue };
            // Storing a value of another type converts it, which merging would skip.
            if earlier.is_open
                && owner >= self.barrier
                && graph[owner].is_constant == graph[id].is_constant
                && graph[owner].outputs[0].shape == graph[id].outputs[0].shape
                && group.terms + earlier.terms <= MOST_TERMS
                && group.inputs.len() + earlier.inputs.len() <= MOST_INPUTS
                && self
                    .made(&earlier.members)
                    .all(|v| graph.has_elements_of(v, self.register_types))
                && let Some(earlier) = self.groups[owner.0].take()
            {
                let mut inputs = earlier.inputs;
                add_new(
                    &mut inputs,
                    group.inputs.into_iter().filter(|v| self.owners[v.node.0] != owner),
                );
                group.members.splice(0..0, earlier.members);
                (group.inputs, group.terms) = (inputs, group.terms + earlier.terms);
            }
        }
        Some(group)
    }

    /// One node for the group, and the entries that its outputs stand for.
    fn merge(&self, Group { members, inputs, .. }: &Group) -> (Node, Vec<Entry>) {
        let graph = self.graph;
        let dtype = |entry: &Entry| graph.dtype(*entry).unwrap_or(DType::UNKNOWN);
        let mut inner_reads = FxHashMap::<Entry, usize>::default();
        for &input in members.iter().flat_map(|&id| &graph[id].inputs) {
            *inner_reads.entry(input).or_default() += 1;
        }
        let is_read_outside =
            |made: &Entry| self.reads[*made] > *inner_reads.get(made).unwrap_or(&0);
        let mut outputs: Vec<Entry> = self.made(members).filter(is_read_outside).collect();
        let mut formula = self.formula(members, inputs, &outputs);
        // The compute type follows from the operands. To compute in `f32` as each member does, a chain
        // from integers to integers also stores one of its floats.
        let operands = inputs[..formula.input_count()].iter().chain(&outputs);
        if formula.compute_type(operands.map(dtype)) != DType::F32 {
            match self.made(members).find(|made| dtype(made).is_float()) {
                Some(float) => outputs.push(float),
                None => outputs = self.made(members).collect(),
            }
            formula = self.formula(members, inputs, &outputs);
        }
        let node = Node::expression(&formula, inputs.iter().copied())
            .with_outputs(outputs.iter().map(|&output| graph.inferred(output)))
            .with_origin_of(&graph[members[members.len() - 1]]);
        (node, outputs)
    }

    fn formula(&self, members: &[NodeId], inputs: &[Entry], outputs: &[Entry]) -> Formula {
        let graph = self.graph;
        let dtypes: Vec<DType> = inputs.iter().filter_map(|&input| graph.dtype(input)).collect();
        Formula::trace(&dtypes, |given| {
            let given: FxHashMap<Entry, Expr> =
                inputs.iter().copied().zip(given.to_vec()).collect();
            let mut made = FxHashMap::<Entry, Expr>::default();
            for &id in members {
                let operand = |entry: &Entry| match (made.get(entry), graph.dtype(*entry)) {
                    (Some(value), Some(DType::F16)) => value.round_to_f16(),
                    (Some(value), Some(DType::BF16)) => value.round_to_bf16(),
                    (Some(&value), _) => value,
                    // An operand that is not given is one that the formula does not read.
                    (None, _) => given.get(entry).copied().unwrap_or_else(|| 0.into()),
                };
                let operands: Vec<Expr> = graph[id].inputs.iter().map(operand).collect();
                let results = self.formulas[id.0].iter().flat_map(|own| own.apply(&operands));
                made.extend(graph.outputs_of(id).zip(results));
            }
            outputs.iter().map(|output| made[output]).collect()
        })
    }
}
