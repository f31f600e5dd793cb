//! The least that a forward pass must keep, so that any gradient can still be computed.

use std::sync::Arc;

use remx_abi::{Error, Mode};

use super::differentiate::{Dependence, Joint};
use super::{Gradient, Graph, Recipe, Source, Value, differentiate};

pub(crate) struct Roots {
    /// The backward pass from all heads that reads only inputs and outputs, and computes the rest again.
    pub gradient: Arc<Gradient>,
    /// Why there is no such pass. Then `gradient` has only sources, and the error waits until somebody
    /// asks for it.
    pub error: Option<Error>,
    /// For each output, whether it depends on an input that wants a gradient.
    pub flows: Vec<bool>,
}

impl Graph {
    /// The values that a backward pass could not compute again.
    pub(super) fn unrepeatable_values(&self) -> Vec<Value> {
        let is_mutated = self.mutated_values();
        let nodes = self.nodes.iter().filter(|node| !node.is_repeatable(&is_mutated));
        nodes.flat_map(|node| &node.outputs).copied().collect()
    }
}

impl Roots {
    /// Appends the roots that are neither inputs nor outputs to the graph's outputs, of which the first
    /// are `visible`. It also returns the joint graph for all heads.
    pub(super) fn find(
        graph: &mut Graph,
        wanted: &[bool],
        visible: usize,
        mode: Mode,
    ) -> (Self, Option<Joint>) {
        let (dependence, unrepeatable) = (graph.dependence(wanted), graph.unrepeatable_values());
        let flows = |(index, &value): (usize, &Value)| match dependence[value] {
            Dependence::Hidden => index >= visible,
            dependence => dependence == Dependence::Visible,
        };
        let has_head: Vec<bool> = graph.outputs[..visible].iter().enumerate().map(flows).collect();
        let mut joint = differentiate(graph, wanted, &has_head, mode);
        let gradient = if let Ok(joint) = &mut joint {
            let [is_fixed, is_output] = [&unrepeatable, &graph.outputs].map(|it| graph.flags(it));
            let (pass, read) = joint.consistent_pass(&is_fixed, |value| is_output[value]);
            let sources = Source::of_all(&read, joint.sources(), &mut graph.outputs);
            joint.set_forward_outputs(&graph.outputs);
            Gradient::new(Recipe::new(pass), sources, joint.targets.clone(), joint.labels.clone())
        } else {
            // Fewer heads may yet have a gradient, and nothing says what that will need.
            let read = [graph.inputs(), graph.outputs.clone(), unrepeatable].concat();
            let inputs = (0..graph.input_count).map(|input| (input, Source::Input(input)));
            let sources = Source::of_all(&read, inputs.collect(), &mut graph.outputs);
            let pass = Recipe::new(Graph::new(graph.specs_of(&read)));
            Gradient::new(pass, sources, Vec::new(), Vec::new())
        };
        let flows = graph.outputs.iter().enumerate().map(flows).collect();
        (
            Self { gradient: gradient.into(), error: joint.as_ref().err().cloned(), flows },
            joint.ok(),
        )
    }
}
