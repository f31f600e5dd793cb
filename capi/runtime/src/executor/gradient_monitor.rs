//! Shows a monitor the backward pass: what each node hands back to each of its inputs.

use remx_abi::{Device, Result, Spec};

use crate::array::Array;
use crate::autograd::{Tap, Tracked};
use crate::graph::{Monitor, Sight};
use crate::op::Config;

struct TappedNode {
    name: String,
    operator: &'static str,
    /// Those that are no auxiliary states.
    inputs: Vec<(Spec, Tap)>,
}

/// The nodes of one forward pass, in the order in which they ran.
#[derive(Default)]
pub(super) struct GradientMonitor(Vec<TappedNode>);

impl GradientMonitor {
    pub fn watch(&mut self, node: &str, config: &Config, operands: &mut [Tracked]) {
        let arguments =
            operands.iter_mut().enumerate().filter(|(index, _)| !config.mutates(*index));
        let inputs = arguments.map(|(_, operand)| (operand.array.spec(), Tap::insert(operand)));
        let name = format!("{node}_backward");
        self.0.push(TappedNode { name, operator: config.name(), inputs: inputs.collect() });
    }

    /// After a backward pass. A gradient that it had no need of is shown as zeros.
    pub fn show(&self, monitor: &Monitor, device: Device) -> Result<()> {
        for TappedNode { name, operator, inputs } in self.0.iter().rev() {
            let gradients: Vec<_> = inputs.iter().map(|(_, tap)| tap.take()).collect();
            if gradients.iter().all(Option::is_none) {
                continue;
            }
            for (index, (gradient, (spec, _))) in gradients.into_iter().zip(inputs).enumerate() {
                let array = &gradient.map_or_else(|| Array::zeros(spec, device), Ok)?;
                let port =
                    &if inputs.len() == 1 { "output".into() } else { format!("output{index}") };
                let (is_input, variable) = (false, None);
                monitor(&Sight { node: name, operator, is_input, index, port, variable, array });
            }
        }
        Ok(())
    }
}
