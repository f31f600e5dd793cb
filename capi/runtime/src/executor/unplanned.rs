//! The passes of an executor that has no plan: eager calls, on a tape of its own.

use std::sync::Arc;

use remx_abi::Result;
use rustc_hash::FxHashMap;

use super::gradient_monitor::GradientMonitor;
use super::{Binding, Executor, ForwardPass, pass_mode};
use crate::array::Array;
use crate::autograd::{self, Tracked};
use crate::caller::Caller;
use crate::graph::{Interpreter, Labels, Monitor};
use crate::handle::NdArray;
use crate::sparse;

impl Executor {
    pub(super) fn interpreter(&self, training: bool) -> Result<Arc<Interpreter>> {
        let mode = pass_mode(self.mode, training);
        self.interpreters[usize::from(training)].get(|| {
            Ok(Interpreter::new(&self.symbol, &self.input_specs(), mode)?.reusing_shown_values())
        })
    }

    pub(super) fn forward_unplanned(
        &self,
        training: bool,
        monitor: Option<&Monitor>,
    ) -> Result<ForwardPass> {
        let track = |Binding { array, gradient, .. }: &Binding| match gradient {
            Some((buffer, request)) => Tracked::variable(array.clone(), buffer.clone(), *request),
            None => array.clone().into(),
        };
        let inputs: Vec<Tracked> = self.bindings.iter().map(track).collect();
        let caller = Caller {
            mode: pass_mode(self.mode, training),
            labels: Labels::AtBackward,
            device: self.device,
            recording: self.is_differentiated(),
        };
        let mut gradients = GradientMonitor::default();
        let outputs = self.interpreter(training)?.run(
            &inputs,
            caller,
            monitor,
            |node, config, operands| {
                if monitor.is_some() && caller.recording {
                    gradients.watch(node, config, operands);
                }
            },
        )?;
        let deliver = |(output, place): (&Tracked, Option<Array>)| match place {
            Some(place) if place.has_spec(&output.array.spec()) => {
                sparse::assign(&output.array, &place).map(|()| Some(place))
            }
            _ => output.array.duplicate().map(Some),
        };
        let delivered = outputs.iter().zip(self.outputs()).map(deliver).collect::<Result<_>>()?;
        *self.outputs.lock() = delivered;
        Ok(ForwardPass::Unplanned { inputs, outputs, gradients })
    }
}

/// The gradients that are not zero, by input.
pub(super) fn backward(
    inputs: &[Tracked],
    outputs: &[Tracked],
    heads: &[Option<Array>],
) -> Result<FxHashMap<usize, Array>> {
    let head = |index: usize| NdArray::from(heads.get(index).cloned().flatten());
    let outputs = outputs.iter().enumerate().filter(|(_, output)| output.needs_gradient());
    let pairs: Vec<_> =
        outputs.map(|(index, output)| (NdArray::from(output.clone()), head(index))).collect();
    let heads: Vec<_> = pairs.iter().map(|(output, head)| (output, Some(head))).collect();
    let variables =
        inputs.iter().enumerate().filter_map(|(index, input)| Some((index, input.entry.as_ref()?)));
    let (indices, variables): (Vec<usize>, Vec<_>) = variables.unzip();
    let parts = autograd::gradients_or_zero(&heads, &variables)?;
    Ok(indices.into_iter().zip(parts).filter_map(|(index, part)| Some((index, part?))).collect())
}
