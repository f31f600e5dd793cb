//! Graphs of prepared operators. Compositions, gradients, executors and cached operators are all
//! one of these, and run through a [`Plan`].

mod constants;
mod differentiate;
mod gradient;
mod interpreter;
mod optimize;
mod plan;
mod program;
mod replay;
mod stepwise;
mod trace;

use std::sync::{Arc, OnceLock};

pub(crate) use differentiate::no_second_derivative;
pub(crate) use gradient::{Gradient, Labels, Saved, Source};
pub(crate) use interpreter::Interpreter;
pub use interpreter::{Monitor, Sight};
pub(crate) use plan::Plan;
pub(crate) use program::Program;
use remx_abi::{Attr, Mode, Result, Spec, StorageKind};
pub(crate) use trace::{
    call_symbol, differentiate_symbol, run_body, trace_body, trace_gradient, trace_lowering,
    trace_with_update,
};

use crate::op::{Config, Prepared, by_role};

/// The index of a tensor in a graph.
pub(crate) type Value = usize;

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Arc<Prepared>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
}

/// The first values are the inputs. Nodes stand in the order in which they run.
#[derive(Clone)]
pub(crate) struct Graph {
    pub specs: Vec<Spec>,
    pub input_count: usize,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Value>,
}

/// Chooses the compositions that are replaced by their bodies.
type Expand = fn(&Prepared) -> Option<&Recipe>;

impl Graph {
    pub fn new(inputs: Vec<Spec>) -> Self {
        Self { input_count: inputs.len(), specs: inputs, nodes: Vec::new(), outputs: Vec::new() }
    }

    pub fn specs_of(&self, values: &[Value]) -> Vec<Spec> {
        values.iter().map(|&value| self.specs[value].clone()).collect()
    }

    /// Appends a node, and returns its outputs.
    pub fn push(&mut self, op: Arc<Prepared>, inputs: Vec<Value>) -> Vec<Value> {
        let outputs: Vec<Value> = (self.specs.len()..).take(op.outputs.len()).collect();
        self.specs.extend_from_slice(&op.outputs);
        self.nodes.push(Node { op, inputs, outputs: outputs.clone() });
        outputs
    }

    /// Appends the nodes of `other`, applied to `inputs`, and returns its outputs.
    fn inline(&mut self, other: &Self, inputs: &[Value], expand: Expand) -> Vec<Value> {
        let mut places = inputs.to_vec();
        places.resize(other.specs.len(), Value::MAX);
        for node in &other.nodes {
            let inputs: Vec<Value> = node.inputs.iter().map(|&value| places[value]).collect();
            let outputs = match expand(&node.op) {
                Some(body) => self.inline(&body.graph, &inputs, expand),
                None => self.push(node.op.clone(), inputs),
            };
            node.outputs.iter().zip(outputs).for_each(|(&value, place)| places[value] = place);
        }
        other.outputs.iter().map(|&value| places[value]).collect()
    }

    fn expanded(&self, expand: Expand) -> Self {
        let mut graph = Self::new(self.specs[..self.input_count].to_vec());
        graph.outputs = graph.inline(self, &(0..self.input_count).collect::<Vec<_>>(), expand);
        graph
    }

    /// Drops the nodes that nothing needs, and says which values are still read. A node that
    /// mutates an input always stays.
    fn prune(&mut self) -> Vec<bool> {
        let mut used = vec![false; self.specs.len()];
        self.outputs.iter().for_each(|&value| used[value] = true);
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let stays =
                !node.op.config.mutated.is_empty() || node.outputs.iter().any(|&value| used[value]);
            node.inputs.iter().for_each(|&value| used[value] |= stays);
            stays
        });
        self.nodes.reverse();
        used
    }

    /// Whether a value can be sparse although the inputs are dense.
    pub fn makes_sparse(&self) -> bool {
        self.nodes.iter().any(|node| node.op.makes_sparse())
    }

    /// The storage of its outputs.
    pub fn infer_storage(&self, inputs: &[StorageKind]) -> Result<Vec<StorageKind>> {
        let mut kinds = inputs.to_vec();
        kinds.resize(self.specs.len(), StorageKind::DENSE);
        for node in &self.nodes {
            let inputs: Vec<_> = node.inputs.iter().map(|&value| kinds[value]).collect();
            if inputs.iter().any(|kind| kind.is_sparse()) || node.op.makes_sparse() {
                let outputs = node.op.infer_storage(&inputs, &[])?.1;
                node.outputs.iter().zip(outputs).for_each(|(&value, kind)| kinds[value] = kind);
            }
        }
        Ok(self.outputs.iter().map(|&value| kinds[value]).collect())
    }

    /// For each value, whether a node reads it or it is an output.
    pub fn read_values(&self) -> Vec<bool> {
        let mut is_read = vec![false; self.specs.len()];
        self.nodes
            .iter()
            .flat_map(|node| &node.inputs)
            .chain(&self.outputs)
            .for_each(|&value| is_read[value] = true);
        is_read
    }

    /// For each value, whether a node may change it.
    fn mutated_values(&self) -> Vec<bool> {
        let mut is_mutated = vec![false; self.specs.len()];
        for node in &self.nodes {
            node.op.config.mutated.iter().for_each(|&input| is_mutated[node.inputs[input]] = true);
        }
        is_mutated
    }

    /// Appends a call of the operator of a role, and returns its output.
    fn push_role(
        &mut self,
        (role, attrs): (&str, Vec<Attr>),
        inputs: Vec<Value>,
        output: Spec,
        mode: Mode,
    ) -> Result<Value> {
        let config = Config::new(by_role(role)?, attrs, Some(inputs.len()))?;
        let op = Prepared::new(config, mode, self.specs_of(&inputs), &[Some(output)])?;
        Ok(self.push(op, inputs)[0])
    }

    /// Prunes it, drops the inputs that it does not read, and returns the indices of the others.
    fn drop_unused_inputs(&mut self) -> Vec<usize> {
        let used = self.prune();
        let kept: Vec<usize> = (0..self.input_count).filter(|&input| used[input]).collect();
        let mut places = vec![Value::MAX; self.input_count];
        kept.iter().enumerate().for_each(|(place, &input)| places[input] = place);
        let mut graph = Self::new(self.specs_of(&kept));
        graph.outputs = graph.inline(self, &places, |_| None);
        *self = graph;
        kept
    }
}

/// A graph that an operator has emitted, and its plan once it has been run alone.
pub(crate) struct Recipe {
    pub graph: Graph,
    plan: OnceLock<Plan>,
}

impl Recipe {
    fn new(graph: Graph) -> Self {
        Self { graph, plan: OnceLock::new() }
    }

    pub fn plan(&self) -> &Plan {
        self.plan.get_or_init(|| Plan::new(&self.graph))
    }

    pub fn output_specs(&self) -> impl Iterator<Item = &Spec> {
        self.graph.outputs.iter().map(|&value| &self.graph.specs[value])
    }
}
