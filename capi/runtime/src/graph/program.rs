//! A symbol compiled for one set of inputs: infer, differentiate, plan.

use std::sync::Arc;

use remx_abi::{Mode, Result, Spec, StorageKind};
use rustc_hash::FxHashMap;

use super::differentiate::differentiate;
use super::replay::Replays;
use super::{Gradient, Graph, Plan, Source, Value};
use crate::engine::Mutex;
use crate::op::Prepared;
use crate::symbol::Listing;

pub(crate) struct Program {
    /// Gives the symbol's outputs, and then the values that the backward pass needs.
    pub forward: Plan,
    /// Of the forward pass.
    pub replays: Replays,
    pub outputs: Vec<Spec>,
    /// None if no input wants a gradient. An error waits until somebody asks for one.
    pub gradient: Option<Result<Arc<Gradient>>>,
    wanted: Vec<bool>,
    /// Of the backward pass.
    mode: Mode,
    /// By which outputs of `forward` have a head gradient.
    other_gradients: Mutex<FxHashMap<Vec<bool>, Arc<Gradient>>>,
}

impl Program {
    /// `inputs` and `wanted` are in the order of the symbol's variables.
    pub fn compile(
        symbol: &Listing,
        inputs: Vec<Spec>,
        wanted: &[bool],
        mode: Mode,
    ) -> Result<Self> {
        let mut graph = build(&symbol.with_current_operators()?, inputs, mode)?;
        let outputs = graph.specs_of(&graph.outputs);
        let (mode, count) = (mode.with(Mode::LEARNING, false), outputs.len());
        let gradient = wanted.contains(&true).then(|| {
            graph = graph.expanded(Prepared::differentiable_expansion);
            differentiate(&mut graph, wanted, (&vec![true; count], count), mode).map(Arc::new)
        });
        let (replays, other_gradients) = Default::default();
        let (forward, wanted) = (Plan::new(&graph), wanted.to_vec());
        Ok(Self { forward, replays, outputs, gradient, wanted, mode, other_gradients })
    }

    /// The backward pass from some outputs of `forward`, which may be saved values. Zeros for the
    /// others would do, but for an infinite derivative, which turns them into NaN.
    pub fn gradient_from(&self, has_head: &[bool]) -> Result<Arc<Gradient>> {
        if let Some(known) = self.other_gradients.lock().get(has_head) {
            return Ok(known.clone());
        }
        let (mut forward, heads) = (self.forward.graph.clone(), (has_head, self.outputs.len()));
        let gradient = Arc::new(differentiate(&mut forward, &self.wanted, heads, self.mode)?);
        let former = self.other_gradients.lock().insert(has_head.to_vec(), gradient.clone());
        drop(former);
        Ok(gradient)
    }

    /// The storage of the outputs, and of each input's gradient.
    pub fn infer_storage(&self, inputs: &[StorageKind]) -> Result<[Vec<StorageKind>; 2]> {
        let mut values = self.forward.graph.infer_storage(inputs)?;
        let mut gradients = vec![StorageKind::DENSE; inputs.len()];
        if let Some(Ok(gradient)) = &self.gradient {
            let kind = |&source| match source {
                Source::Input(index) => inputs[index],
                Source::Output(index) => values[index],
                Source::Head(_) => StorageKind::DENSE,
            };
            let kinds = gradient
                .recipe
                .graph
                .infer_storage(&gradient.sources.iter().map(kind).collect::<Vec<_>>())?;
            gradient.targets.iter().zip(kinds).for_each(|(&input, kind)| gradients[input] = kind);
        }
        values.truncate(self.outputs.len());
        Ok([values, gradients])
    }
}

pub(super) fn build(symbol: &Listing, inputs: Vec<Spec>, mode: Mode) -> Result<Graph> {
    // A node without inputs, such as a recurrent layer's first state, gets its shape from its users.
    let inferred = symbol.infer_specs(&inputs, mode)?;
    let mut graph = Graph::new(inputs);
    let mut values: Vec<Value> = Vec::with_capacity(inferred.len());
    let mut variables = 0..;
    for node in &symbol.nodes {
        let Some(config) = &node.config else {
            values.extend(variables.next());
            continue;
        };
        let inputs: Vec<Value> =
            node.inputs.iter().map(|&edge| values[symbol.entry(edge)]).collect();
        let given = &inferred[values.len()..][..config.outputs().len()];
        let op = Prepared::new(config.clone(), mode, graph.specs_of(&inputs), given);
        values.extend(graph.push(op.map_err(|error| node.blame(error))?, inputs));
    }
    graph.outputs = symbol.heads.iter().map(|&edge| values[symbol.entry(edge)]).collect();
    Ok(graph)
}
