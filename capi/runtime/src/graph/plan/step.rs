//! One node of a plan, and how it runs.

use std::sync::Arc;

use remx_abi::{Device, Result};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::array::Array;
use crate::engine::Launch;
use crate::graph::launch::launch;
use crate::graph::{Action, Node, Op, Value, eager};
use crate::operator::Handler;

#[derive(Clone)]
pub(super) struct Step {
    pub node: Node,
    /// Its first output is a view of its first input, and the kernel does not run.
    pub is_view: bool,
    pub unused: Vec<bool>,
    /// The values that nothing after this step needs.
    pub releases: Vec<Value>,
}

/// For steps that run in this order.
pub(super) fn set_releases<'a>(
    steps: impl DoubleEndedIterator<Item = &'a mut Step>,
    outputs: &[Value],
) {
    let mut needed_later: FxHashSet<Value> = outputs.iter().copied().collect();
    for step in steps.rev() {
        let touched = step.node.inputs.iter().chain(&step.node.outputs).copied();
        step.releases = touched.filter(|&value| needed_later.insert(value)).collect();
    }
}

pub(super) fn computed(values: &[Option<Array>], value: Value) -> &Array {
    values[value].as_ref().expect("a value is computed before it is read")
}

impl Step {
    pub fn run(&self, values: &mut [Option<Array>], device: Device) -> Result<()> {
        self.compute(values, device).map(|()| self.release(values))
    }

    pub fn release(&self, values: &mut [Option<Array>]) {
        self.releases.iter().for_each(|&value| values[value] = None);
    }

    fn compute(&self, values: &mut [Option<Array>], device: Device) -> Result<()> {
        let Node { action, inputs, outputs, is_sparse, .. } = &self.node;
        let operands = || inputs.iter().map(|&value| computed(values, value));
        let (places, results) = match action {
            // A head gradient can be sparse unforeseen, and so can what follows from it.
            Action::Call(op) if *is_sparse || operands().any(Array::is_sparse) => {
                let view = |(&value, spec): (&Value, &remx_abi::Spec)| {
                    values[value].as_ref().map(|given| given.view(0, spec.shape())).transpose()
                };
                let given =
                    outputs.iter().zip(&op.outputs).map(view).collect::<Result<Vec<_>>>()?;
                (outputs, eager::run(op, operands(), &given, &self.unused, device)?)
            }
            Action::Call(op) => return self.run_dense(op, values, device),
            Action::Show(watch) => {
                let mut arrays: Vec<Array> = operands().cloned().collect();
                watch.show(&mut arrays);
                (inputs, arrays)
            }
            Action::Tap(_) | Action::HeadGradients => (outputs, operands().cloned().collect()),
        };
        places.iter().zip(results).for_each(|(&value, result)| values[value] = Some(result));
        Ok(())
    }

    fn run_dense(&self, op: &Arc<Op>, values: &mut [Option<Array>], device: Device) -> Result<()> {
        let Node { inputs, outputs, .. } = &self.node;
        if self.is_view {
            values[outputs[0]] = Some(computed(values, inputs[0]).view(0, op.outputs[0].shape())?);
            return Ok(());
        }
        self.place_outputs(op, values, device)?;
        self.launch(op, values)
    }

    /// Gives each output its destination, a dying input or new memory.
    #[inline]
    pub fn place_outputs(
        &self,
        op: &Op,
        values: &mut [Option<Array>],
        device: Device,
    ) -> Result<()> {
        let Node { inputs, outputs, .. } = &self.node;
        for (&output, spec) in outputs.iter().zip(&op.outputs) {
            let reuse = |(index, input): (usize, &Value)| {
                let array = computed(values, *input);
                let suits = array.has_spec(spec)
                    && array.device() == device
                    && !op.config.mutates(index)
                    && self.releases.contains(input);
                suits.then(|| array.reuse())?
            };
            let spare = || inputs.iter().enumerate().find_map(reuse);
            values[output] = Some(match &values[output] {
                Some(destination) => destination.view(0, spec.shape())?,
                None => match op.works_in_place(Handler::Dense).then(spare).flatten() {
                    Some(input) => input,
                    None => {
                        Array::for_spec(spec, device).map_err(|error| op.config.blame(error))?
                    }
                },
            });
        }
        Ok(())
    }

    #[inline]
    pub fn launch(&self, op: &Arc<Op>, values: &[Option<Array>]) -> Result<()> {
        let Node { inputs, outputs, label, .. } = &self.node;
        let [inputs, outputs] = &[inputs, outputs].map(|list| {
            list.iter().map(|&value| computed(values, value)).collect::<SmallVec<[&Array; 6]>>()
        });
        let _span = crate::profiler::span(op.config.name());
        let (unused, layer) = (&self.unused, label.layer.as_ref());
        launch(op, &Launch { handler: Handler::Dense, inputs, outputs, unused, layer })
    }
}
