//! Optimizes a forward and a backward pass together, and splits them into two plans.

use std::sync::Arc;

use remx_abi::{Result, StorageKind};
use rustc_hash::FxHashMap;

use super::differentiate::Joint;
use super::replay::Replays;
use super::{Gradient, Graph, Plan, Recipe, Source, Value};
use crate::base::Mutex;

/// For each output, whether it has a head gradient; and whether the pass is plain.
type Variant = (Vec<bool>, bool);

pub(crate) struct Passes {
    /// Gives the graph's outputs, and then the values that `backward` needs.
    pub forward: Plan,
    pub replays: Replays,
    pub backward: Option<Arc<Gradient>>,
    pub output_storage: Vec<StorageKind>,
    /// For each input.
    pub gradient_storage: Vec<StorageKind>,
    /// For each output, whether `backward` starts from it.
    pub(super) has_head: Vec<bool>,
    /// The values of the graph before optimization that `backward` has saved as they are.
    pub(super) saved: FxHashMap<Value, Source>,
    /// Other backward passes that have been asked for.
    pub(super) others: Mutex<FxHashMap<Variant, Arc<Gradient>>>,
}

impl Passes {
    fn new(planned: Graph, graph: &Graph, storage: &[StorageKind]) -> Self {
        let (replays, backward, has_head, saved, others) = Default::default();
        let output_storage = graph.outputs.iter().map(|&value| storage[value]).collect();
        let (forward, gradient_storage) =
            (Plan::new(planned), vec![StorageKind::DENSE; graph.input_count]);
        Self {
            forward,
            replays,
            backward,
            output_storage,
            gradient_storage,
            has_head,
            saved,
            others,
        }
    }

    pub(super) fn forward_only(graph: &Graph, inputs: &[StorageKind]) -> Result<Self> {
        graph.optimized(inputs).map(|(planned, _, storage)| Self::new(planned, graph, &storage))
    }

    /// `joint` extends `graph`.
    pub(super) fn both(
        graph: &Graph,
        mut joint: Joint,
        inputs: &[StorageKind],
        recomputes: bool,
    ) -> Result<Self> {
        let (optimized, places, storage) = joint.graph.optimized(inputs)?;
        let gradients = std::mem::replace(&mut joint.graph, optimized).outputs;
        joint.recompute(recomputes);
        let ((before, between, _), (pass, read)) = (joint.split(), joint.backward_pass(|_| true));
        let mut outputs = between.inputs.clone();
        let sources = Source::of_all(&read, joint.sources(), &mut outputs);
        let (forward, _) = joint.graph.part(before, [&graph.inputs(), &outputs], |_| None);

        let mut passes = Self::new(forward, graph, &storage);
        let by_place: FxHashMap<_, _> = read.iter().zip(&sources).collect();
        let find = |value| Some((value, **by_place.get(&places[value])?));
        passes.saved = (0..graph.specs.len()).filter_map(find).collect();
        for (&input, value) in joint.targets.iter().zip(gradients) {
            passes.gradient_storage[input] = storage[value];
        }
        let backward = Gradient::new(Recipe::optimized(pass), sources, joint.targets, joint.labels);
        Ok(Self { backward: Some(backward.into()), ..passes })
    }
}
