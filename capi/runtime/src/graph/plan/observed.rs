//! Runs a plan for an observer: each step at its site, and the steps of each layer under one check.

use std::ops::Range;
use std::sync::Arc;

use remx_abi::{Device, Result};
use rustc_hash::FxHashSet;

use super::{Plan, Step, computed};
use crate::array::Array;
use crate::graph::Value;
use crate::graph::observe::{self, Check};

fn is_same_layer(first: &Step, second: &Step) -> bool {
    let address = |step: &Step| step.node.label.layer.as_ref().map(Arc::as_ptr);
    address(first) == address(second)
}

impl Plan {
    /// Of its outputs only the first `private` are results, unless that is none.
    #[cold]
    pub(super) fn run_observed(
        &self,
        values: &mut [Option<Array>],
        private: usize,
        device: Device,
    ) -> Result<()> {
        let _call = observe::in_call(None);
        let mut run = Run { plan: self, values, device, last_reads: Vec::new(), gradients: vec![] };
        if !Check::is_due() {
            return run.steps(0..self.steps.len());
        }
        (run.last_reads, run.gradients) =
            (vec![0; self.value_count], vec![false; self.value_count]);
        for (index, Step { node, .. }) in self.steps.iter().enumerate() {
            node.inputs.iter().for_each(|&value| run.last_reads[value] = index);
            let is_gradient = node.label.order > 0 || node.inputs.iter().any(|&v| run.gradients[v]);
            node.outputs.iter().for_each(|&value| run.gradients[value] = is_gradient);
        }
        let results = self.outputs.iter().take(if private == 0 { usize::MAX } else { private });
        results.for_each(|&value| run.last_reads[value] = usize::MAX);
        let mut start = 0;
        for layer in self.steps.chunk_by(is_same_layer) {
            run.checked(start..start + layer.len())?;
            start += layer.len();
        }
        Ok(())
    }
}

struct Run<'a> {
    plan: &'a Plan,
    values: &'a mut [Option<Array>],
    device: Device,
    /// For each value, the last step that reads it.
    last_reads: Vec<usize>,
    /// For each value, whether a gradient's step makes it.
    gradients: Vec<bool>,
}

impl Run<'_> {
    fn steps(&mut self, range: Range<usize>) -> Result<()> {
        for (index, step) in range.clone().zip(&self.plan.steps[range]) {
            let _step = observe::in_step(index, &step.node.full_label());
            step.run(self.values, self.device)?;
        }
        Ok(())
    }

    fn checked(&mut self, range: Range<usize>) -> Result<()> {
        let steps = self.plan.steps[range.clone()].iter();
        let calls = steps.clone().filter_map(|step| Some((step, &**step.node.op()?)));
        let is_backward = Check::is_backward();
        // What a backward pass computes again was checked the first time.
        let named = calls.clone().find(|(step, _)| !is_backward || step.node.label.order > 0);
        let Some((named, _)) = named else { return self.steps(range) };

        let mut seen: FxHashSet<Value> = steps.flat_map(|it| &it.node.outputs).copied().collect();
        let ports =
            calls.clone().flat_map(|(it, op)| it.node.inputs.iter().zip(op.config.inputs()));
        let inputs = ports.filter(|(value, _)| seen.insert(**value)).map(|(&value, port)| {
            let array = computed(self.values, value);
            let name = match is_backward {
                true if self.gradients[value] || Check::is_head(array) => "head gradient",
                true => "saved value",
                false => port.name.as_str(),
            };
            (name, array)
        });
        let mut check =
            Check::start(&named.node.full_label(), calls.clone().map(|(_, op)| op), inputs);
        for (step, op) in calls.clone() {
            for &index in op.mutated() {
                let state = self.values[step.node.inputs[index]].as_ref();
                state.inspect(|state| check.watch_state(&op.config.inputs()[index].name, state));
            }
        }

        self.steps(range.clone())?;
        let made = calls.flat_map(|(step, op)| &step.node.outputs[..op.config.visible]);
        let passed_on = made.filter(|&&value| self.last_reads[value] >= range.end);
        let name = if is_backward { "gradient" } else { "output" };
        check.finish(passed_on.map(|&value| (name, computed(self.values, value))))
    }
}
