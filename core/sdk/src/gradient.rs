//! Gradients: recipes that start from the gradients of an operator's outputs.

use remx_abi::{Attr, Builder, Mode, error};

use crate::graph::with_builder;
use crate::{OpCall, Value, op};

/// The gradient of each of `inputs`, given those of `outputs`, which were made from them by calls.
/// The calls in between run again. [`Value::ZERO`] stands for zero, in the first two and in the result.
pub fn differentiate(outputs: &[Value], output_grads: &[Value], inputs: &[Value]) -> Vec<Value> {
    let pairs =
        outputs.iter().zip(output_grads).filter(|(y, g)| ![**y, **g].contains(&Value::ZERO));
    let (outputs, heads): (Vec<_>, Vec<_>) = pairs.map(|(y, g)| (y.id(), g.id())).unzip();
    let inputs: Vec<_> = inputs.iter().map(|input| input.id()).collect();
    let emit = |Builder { graph, table, .. }| {
        let differentiate = table.differentiate().ok_or_else(|| error!("upgrade remx"))?;
        // SAFETY: the builder is valid while its recipe runs.
        unsafe { differentiate(graph, outputs[..].into(), heads[..].into(), inputs[..].into()) }
            .into()
    };
    with_builder(emit).into_iter().map(Value::of).collect()
}

/// What a gradient starts from.
pub struct Backward<'a> {
    pub(crate) name: &'a str,
    pub(crate) attrs: &'a [Attr],
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<Value>,
    pub(crate) output_grads: Vec<Value>,
    /// The hidden output of a stateful operator.
    pub(crate) state: Option<Value>,
    pub(crate) wanted: &'a [bool],
    pub(crate) mode: Mode,
}

pub(crate) const BACKWARD_PREFIX: &str = "_backward_";
/// The attributes that tell a backward kernel which inputs and outputs it has.
pub(crate) const OPERAND_COUNT: &str = "__operands__";
pub(crate) const HAS_STATE: &str = "__state__";
pub(crate) const GRADIENT_COUNT: &str = "__gradients__";

impl Backward<'_> {
    pub fn input(&self, index: usize) -> Value {
        self.inputs[index]
    }

    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    pub fn output(&self, index: usize) -> Value {
        self.outputs[index]
    }

    /// Hidden outputs are included.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// The gradient that has arrived at a visible output; zeros if none has.
    pub fn output_grad(&self, index: usize) -> Value {
        self.output_grads[index]
    }

    /// One for each visible output.
    pub fn output_grads(&self) -> &[Value] {
        &self.output_grads
    }

    /// What carries a stateful operator's saved state. [`Backward::kernel`] passes it by itself.
    pub fn state(&self) -> Option<Value> {
        self.state
    }

    /// Asking is optional: the host drops what is emitted for an input that needs no gradient.
    pub fn wants(&self, input: usize) -> bool {
        self.wanted[input]
    }

    /// Whether the forward pass was training.
    pub fn is_training(&self) -> bool {
        self.mode.has(Mode::TRAINING)
    }

    /// See [`Facts::is_numpy`](crate::Facts::is_numpy).
    pub fn is_numpy(&self) -> bool {
        self.mode.has(Mode::NUMPY)
    }

    /// Whether it is for a GPU, where [`Backward::kernel`] may have to run on copies.
    pub fn is_on_gpu(&self) -> bool {
        self.mode.has(Mode::GPU)
    }

    /// Starts a call of an operator with this one's parameters, which [`OpCall::attr`] can replace.
    pub fn op(&self, name: &str) -> OpCall {
        let counts = [OPERAND_COUNT, GRADIENT_COUNT, HAS_STATE];
        let params = self.attrs.iter().filter(|attr| !counts.contains(&attr.key.as_str()));
        params.fold(op(name), |call, attr| call.attr(&attr.key, attr.value.as_str()))
    }

    /// Starts a call of the operator itself. That is the gradient of a linear operator's backward kernel.
    pub fn forward(&self) -> OpCall {
        self.op(self.name.strip_prefix(BACKWARD_PREFIX).unwrap_or(self.name))
    }

    /// Each input's gradient, derived from `outputs`: the visible outputs, made again from the inputs by
    /// calls that have gradients. Those left out at the end are constant.
    pub fn derive(&self, outputs: &[Value]) -> Vec<Value> {
        differentiate(outputs, &self.output_grads, &self.inputs)
    }

    /// Calls [`Operator::backward`](crate::Operator::backward), and returns each input's gradient. In
    /// [`Operator::backward_gradient`](crate::Operator::backward_gradient) it calls that kernel again.
    pub fn kernel(&self, operands: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let operands: Vec<Value> = operands.into_iter().collect();
        let (name, results) = match self.name.strip_prefix(BACKWARD_PREFIX) {
            Some(forward) => (forward, &self.outputs),
            None => (self.name, &self.inputs),
        };
        let call = self.op(&format!("{BACKWARD_PREFIX}{name}"));
        (results.iter().fold(call, |call, &result| call.output_like(result)))
            .attr(OPERAND_COUNT, operands.len())
            .attr(GRADIENT_COUNT, results.len())
            .attr(HAS_STATE, self.state.is_some())
            .call_all(operands.into_iter().chain(self.state))
    }
}
