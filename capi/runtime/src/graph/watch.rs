//! Monitors, which are shown the operands of each node and their gradients.

use std::sync::Arc;

use remx_abi::Spec;

use crate::array::{Array, Identity, copy};
use crate::base::Mutex;
use crate::operator::Config;

/// An operand of a node that has just run.
pub struct Sight<'a> {
    pub node: &'a str,
    pub operator: &'a str,
    pub is_input: bool,
    /// The port's position and name.
    pub index: usize,
    pub port: &'a str,
    /// The variable that feeds an input, if one does.
    pub variable: Option<&'a str>,
    pub array: &'a Array,
}

/// It is shown each node's inputs, and then its visible outputs.
pub type Monitor = Arc<dyn Fn(&Sight) + Send + Sync>;

/// What a monitor is told about one node.
pub(crate) struct Watch {
    monitor: Monitor,
    node: String,
    operator: &'static str,
    /// Of the inputs, and then of the outputs.
    ports: Vec<String>,
    /// For each input.
    variables: Vec<Option<String>>,
    /// For each output, if they are reused: the array that the monitor was last shown.
    shown: Mutex<Vec<Option<(Identity, Spec)>>>,
}

impl Watch {
    /// If it `reuses`, each run overwrites the outputs that the monitor still has from the last, as MXNet's
    /// executors do. Calibration never frees the handles that it skips, and would keep every batch's.
    pub fn of_operands(
        monitor: &Monitor,
        (node, config): (&str, &Config),
        variables: Vec<Option<String>>,
        reuses: bool,
    ) -> Arc<Self> {
        let ports = config.inputs().iter().chain(&config.outputs()[..config.visible]);
        let (ports, operator) = (ports.map(|port| port.name.to_string()).collect(), config.name());
        let shown = vec![None; if reuses { config.visible } else { 0 }].into();
        let (monitor, node) = (monitor.clone(), node.into());
        Arc::new(Self { monitor, node, operator, ports, variables, shown })
    }

    /// For what a node hands back to the `count` inputs that are no auxiliary states.
    pub fn of_gradients(
        monitor: &Monitor,
        (node, config): (&str, &Config),
        count: usize,
    ) -> Arc<Self> {
        let port = |index| if count == 1 { "output".into() } else { format!("output{index}") };
        let (ports, (variables, shown)) = ((0..count).map(port).collect(), Default::default());
        let (monitor, node) = (monitor.clone(), format!("{node}_backward"));
        Arc::new(Self { monitor, node, operator: config.name(), ports, variables, shown })
    }

    /// It may replace an array by one with the same contents.
    pub(super) fn show(&self, arrays: &mut [Array]) {
        let input_count = self.variables.len();
        let mut shown = std::mem::take(&mut *self.shown.lock());
        let outputs = arrays[input_count..].iter_mut().zip(&mut shown);
        for (array, last) in outputs.filter(|(array, _)| !array.is_sparse()) {
            match last.as_ref().and_then(|(identity, spec)| identity.revive(spec)) {
                Some(kept) if kept.is_same(array) => {}
                Some(kept) => copy(&std::mem::replace(array, kept.clone()), &kept),
                None => *last = Some((array.identity(), array.spec())),
            }
        }
        *self.shown.lock() = shown;
        for (place, (port, array)) in self.ports.iter().zip(arrays).enumerate() {
            let (node, operator, is_input) = (&*self.node, self.operator, place < input_count);
            let index = if is_input { place } else { place - input_count };
            let variable = self.variables.get(place).and_then(Option::as_deref);
            (self.monitor)(&Sight { node, operator, is_input, index, port, variable, array });
        }
    }
}
