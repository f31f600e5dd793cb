//! A symbol compiled for one set of inputs: infer, differentiate, plan.

use std::sync::Arc;

use remx_abi::{Mode, Result, Spec};

use super::differentiate::differentiate;
use super::{Gradient, Graph, Plan, Value};
use crate::op::Prepared;
use crate::symbol::Listing;

pub(crate) struct Program {
    /// Gives the symbol's outputs, and then the values that the backward pass needs.
    pub forward: Plan,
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
            differentiate(&mut graph, wanted, mode).map(Arc::new)
        });
        Ok(Self { forward: Plan::new(&graph), outputs, gradient })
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
