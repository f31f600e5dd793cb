//! What a plan will do, for people to read.

use super::{Plan, Step};
use crate::graph::Label;

impl Plan {
    /// The kernels that each run calls, in order.
    pub fn kernels(&self) -> impl Iterator<Item = (&'static str, &Label)> {
        let nodes = self.steps.iter().filter(|step| !step.is_view).map(|step| &step.node);
        nodes.filter_map(|node| Some((node.op()?.config.name(), &node.label)))
    }

    /// Those that run only when a weight has changed.
    pub fn constant_kernels(&self) -> impl Iterator<Item = (&'static str, &Label)> {
        self.constants.iter().flat_map(|constants| constants.plan.kernels())
    }

    /// The most bytes that its nodes' values take at once, if none is reused in place.
    pub fn peak_bytes(&self) -> usize {
        let mut bytes = vec![0; self.value_count];
        let (mut held, mut peak) = (0, 0);
        for Step { node, is_view, releases, .. } in &self.steps {
            for (&output, spec) in
                node.outputs.iter().zip(node.op().iter().flat_map(|op| &op.outputs))
            {
                // A view takes over its input's memory.
                bytes[output] = if *is_view {
                    std::mem::take(&mut bytes[node.inputs[0]])
                } else {
                    spec.bytes()
                };
                held += if *is_view { 0 } else { bytes[output] };
            }
            peak = peak.max(held);
            held -= releases.iter().map(|&value| bytes[value]).sum::<usize>();
        }
        peak
    }
}
