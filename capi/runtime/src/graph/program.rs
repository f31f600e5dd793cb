//! A symbol compiled for one set of inputs: infer, differentiate, plan.

use std::sync::Arc;

use remx_abi::{Mode, Result, Spec, StorageKind};

use super::differentiate::differentiate;
use super::replay::Replays;
use super::{Gradient, Graph, Plan, Source, Value};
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
        let gradient = wanted.contains(&true).then(|| {
            graph = graph.expanded(Prepared::differentiable_expansion);
            differentiate(&mut graph, wanted, mode.with(Mode::LEARNING, false)).map(Arc::new)
        });
        Ok(Self { forward: Plan::new(&graph), replays: Replays::default(), outputs, gradient })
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
