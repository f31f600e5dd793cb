//! A whole symbol as the inside of an operator.

pub use remx_abi::SUBGRAPHS;
use remx_abi::{
    DType, Instance, PartialShape, Port, PortFlags, Result, SubgraphsRef, Traits, ValueId,
};

use crate::graph::with_builder;
use crate::host::HostTable;
use crate::{Shapes, Signature, Types, Value};

static TABLE: HostTable<SubgraphsRef> = HostTable::new();

/// Its methods do what those of [`Operator`](crate::Operator) must.
pub struct Subgraph {
    table: SubgraphsRef,
    instance: Instance,
}

impl Subgraph {
    /// From the JSON of one symbol, such as an item of the attribute [`SUBGRAPHS`].
    pub fn open(json: &str) -> Result<Self> {
        let table = TABLE.get()?;
        Ok(Self { table, instance: table.open()(json.into()).into_result()? })
    }

    /// The inputs are the symbol's variables, in the order of their first use.
    pub fn signature(&self, signature: &mut Signature) {
        signature.inputs = self.instance.inputs.to_vec();
        signature.outputs = self.instance.outputs.to_vec();
        if self.reads_data() {
            signature.reads_data();
        }
    }

    /// Each input's name, and whether the symbol changes it.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = (&str, bool)> {
        let is_mutated = |port: &Port| port.flags.has(PortFlags::MUTATED);
        self.instance.inputs.iter().map(move |port| (port.name.as_str(), is_mutated(port)))
    }

    pub fn output_count(&self) -> usize {
        self.instance.outputs.len()
    }

    /// If so, an operator that calls it must [read data](Signature::reads_data) too.
    pub fn reads_data(&self) -> bool {
        self.instance.traits.has(Traits::READS_DATA)
    }

    /// As [`Subgraph::shapes`], on the symbol's own ports. None is an unknown rank.
    pub fn infer_shapes(
        &self,
        node: &Shapes,
        inputs: &mut [Option<Vec<i64>>],
        outputs: &mut [Option<Vec<i64>>],
    ) -> Result<()> {
        let lend = |shapes: &[Option<Vec<i64>>]| -> Vec<PartialShape> {
            shapes.iter().map(|dims| dims.clone().map(Into::into).into()).collect()
        };
        let (mut own_inputs, mut own_outputs) = (lend(inputs), lend(outputs));
        let (infer, state) = (self.table.infer_shapes(), &self.instance.state);
        // SAFETY: the state belongs to the table.
        unsafe {
            infer(state, node.mode, (&mut own_inputs[..]).into(), (&mut own_outputs[..]).into())
        }
        .into_result()?;
        for (dims, found) in
            inputs.iter_mut().chain(outputs).zip(own_inputs.into_iter().chain(own_outputs))
        {
            *dims = found.into_option().map(Into::into);
        }
        Ok(())
    }

    /// As [`Subgraph::types`], on the symbol's own ports, with [`DType::UNKNOWN`].
    pub fn infer_types(
        &self,
        node: &Types,
        inputs: &mut [DType],
        outputs: &mut [DType],
    ) -> Result<()> {
        // SAFETY: the state belongs to the table.
        unsafe {
            self.table.infer_types()(&self.instance.state, node.mode, inputs.into(), outputs.into())
        }
        .into()
    }

    /// Applies the symbol and its backward pass, and returns the gradient of each input. One that
    /// is not `wanted`, or is zero, is [`Value::ZERO`].
    pub fn gradient(
        &self,
        inputs: &[Value],
        output_grads: &[Value],
        wanted: &[bool],
    ) -> Vec<Value> {
        let [inputs, heads] = [inputs, output_grads]
            .map(|values| values.iter().map(|value| value.id()).collect::<Vec<_>>());
        let (gradient, state) = (self.table.gradient(), &self.instance.state);
        let emit = |builder| {
            // SAFETY: the state belongs to the table, and the builder is that of the running recipe.
            unsafe { gradient(state, builder, inputs[..].into(), heads[..].into(), wanted.into()) }
                .into()
        };
        with_builder(emit).into_iter().map(Value::of).collect()
    }

    pub fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        let (inputs, outputs) = ((&mut *shapes.inputs).into(), (&mut *shapes.outputs).into());
        // SAFETY: the state belongs to the table.
        unsafe { self.table.infer_shapes()(&self.instance.state, shapes.mode, inputs, outputs) }
            .into()
    }

    pub fn types(&self, types: &mut Types) -> Result<()> {
        let (inputs, outputs) = ((&mut *types.inputs).into(), (&mut *types.outputs).into());
        // SAFETY: the state belongs to the table.
        unsafe { self.table.infer_types()(&self.instance.state, types.mode, inputs, outputs) }
            .into()
    }

    /// Applies the symbol, in a composition or a gradient.
    pub fn call(&self, inputs: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let inputs: Vec<ValueId> = inputs.into_iter().map(|value| value.id()).collect();
        let (call, state) = (self.table.call(), &self.instance.state);
        // SAFETY: the state belongs to the table, and the builder is that of the running recipe.
        let emit = |builder| unsafe { call(state, builder, inputs[..].into()) }.into();
        with_builder(emit).into_iter().map(Value::of).collect()
    }
}
