use remx_abi::{Attr, PortFlags, RVec, Traits};

use crate::Port;

/// An operator's inputs and outputs for one set of parameters. It starts as the
/// [`Definition`](crate::Definition) has them.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    pub(crate) inputs: Vec<remx_abi::Port>,
    pub(crate) outputs: Vec<remx_abi::Port>,
    pub(crate) traits: Traits,
    /// Saved state travels in one more port, which rules and kernels do not count.
    pub(crate) state_input: bool,
    pub(crate) state_output: bool,
}

fn port(name: impl Into<String>, flags: PortFlags) -> remx_abi::Port {
    remx_abi::Port { name: name.into().into(), flags, variable_attrs: RVec::new() }
}

impl Signature {
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// Replaces all inputs.
    pub fn set_inputs(&mut self, names: impl IntoIterator<Item: Into<String>>) {
        self.inputs = names.into_iter().map(|name| port(name, PortFlags::NONE)).collect();
    }

    /// Replaces all outputs.
    pub fn set_outputs(&mut self, names: impl IntoIterator<Item: Into<String>>) {
        self.outputs = names.into_iter().map(|name| port(name, PortFlags::NONE)).collect();
    }

    /// Leaves an optional input out unless `present`.
    pub fn keep_input_if(&mut self, name: &str, present: bool) {
        self.inputs.retain(|input| present || input.name != name);
    }

    /// Appends an input.
    pub fn add_input(&mut self, name: impl Into<String>) {
        self.inputs.push(port(name, PortFlags::NONE));
    }

    /// Appends an input that the operator may change. In a symbol it is an auxiliary state.
    pub fn add_mutated_input(&mut self, name: impl Into<String>) {
        self.inputs.push(port(name, PortFlags::MUTATED));
    }

    /// Marks an input as one that the operator may change.
    pub fn mutate(&mut self, name: &str) {
        self.input(name).flags = PortFlags::MUTATED;
    }

    /// Appends an output. A hidden one is for the gradient alone, and follows the visible ones.
    pub fn add_output(&mut self, name: impl Into<String>, hidden: bool) {
        self.outputs.push(port(name, PortFlags::NONE.with(PortFlags::HIDDEN, hidden)));
    }

    /// Gives the variable that feeds an input an attribute, such as `__init__`, if it lacks it.
    pub fn variable_attr(&mut self, input: &str, key: &str, value: &str) {
        self.input(input).variable_attrs.push(Attr::new(key, value));
    }

    /// Says that output 0 has the bytes of input 0, so that a graph can skip the call.
    pub fn same_bytes(&mut self) {
        self.traits = self.traits.with(Traits::SAME_BYTES, true);
    }

    /// Says that the kernel draws from [`Call::random`](crate::Call::random).
    pub fn random(&mut self) {
        self.traits = self.traits.with(Traits::RANDOM, true);
    }

    /// Says that it has [`Operator::update_statistics`](crate::Operator::update_statistics).
    pub fn keeps_statistics(&mut self) {
        self.traits = self.traits.with(Traits::KEEPS_STATISTICS, true);
    }

    /// Says that a call waits until as many calls with its parameter `key` have been made as its
    /// parameter `participants` says. Each then gets the sum of their first inputs in place of its own.
    pub fn all_reduces(&mut self) {
        self.traits = self.traits.with(Traits::ALL_REDUCES, true);
    }

    /// Says that the calls of a composition, or its output shapes, depend on elements. Each call
    /// then runs as it is made, so that [`Value::to_vec`](crate::Value::to_vec) can read its result.
    /// The shape rule states only what is known beforehand.
    pub fn reads_data(&mut self) {
        self.traits = self.traits.with(Traits::READS_DATA, true);
    }

    /// Says that [`Operator::storage`](crate::Operator::storage) must be asked about dense inputs too.
    pub fn makes_sparse(&mut self) {
        self.traits = self.traits.with(Traits::MAKES_SPARSE, true);
    }

    /// Gives each eager call, and each node of each bound graph, an instance of its own. Its kernel
    /// can hand a value to its backward kernel with [`Call::save_state`](crate::Call::save_state).
    pub fn stateful(&mut self) {
        self.traits = self.traits.with(Traits::STATEFUL, true);
        self.state_output = true;
    }

    /// For a gradient's own backward operator: its last input is [`Backward::state`](crate::Backward::state).
    pub fn receives_state(&mut self) {
        self.state_input = true;
    }

    /// The ports as the host sees them, with the one that carries the state.
    pub(crate) fn all_ports(&self) -> [RVec<remx_abi::Port>; 2] {
        let state = |present: bool, flags| present.then(|| port("state", flags));
        [
            self.inputs.iter().cloned().chain(state(self.state_input, PortFlags::NONE)).collect(),
            self.outputs
                .iter()
                .cloned()
                .chain(state(self.state_output, PortFlags::HIDDEN))
                .collect(),
        ]
    }

    /// Says that the kernel calls back into a frontend. See [`crate::callbacks`].
    pub fn reentrant(&mut self) {
        self.traits = self.traits.with(Traits::REENTRANT, true);
    }

    /// Says that the kernels take dense operands wherever they are, so the host copies none to the CPU.
    /// One on a GPU has no slice or view, and an output there must be filled.
    pub fn any_device(&mut self) {
        self.traits = self.traits.with(Traits::ANY_DEVICE, true);
    }

    fn input(&mut self, name: &str) -> &mut remx_abi::Port {
        let found = self.inputs.iter_mut().find(|input| input.name == name);
        found.unwrap_or_else(|| panic!("there is no input {name}"))
    }

    pub(crate) fn name(&self, port: Port) -> &str {
        match port {
            Port::In(index) => &self.inputs[index].name,
            Port::Out(index) => &self.outputs[index].name,
        }
    }

    pub(crate) fn mutated(&self) -> Vec<usize> {
        (0..self.inputs.len()).filter(|&i| self.inputs[i].flags.has(PortFlags::MUTATED)).collect()
    }

    pub(crate) fn ports(&self) -> impl Iterator<Item = Port> + Clone + use<> {
        (0..self.inputs.len()).map(Port::In).chain((0..self.outputs.len()).map(Port::Out))
    }
}
