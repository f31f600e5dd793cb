//! A whole symbol as the inside of an operator.

pub use remx_abi::SUBGRAPHS;
use remx_abi::{Instance, Result, SubgraphsRef, ValueId};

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
        let inputs: Vec<ValueId> = inputs.into_iter().map(|value| value.0).collect();
        let (call, state) = (self.table.call(), &self.instance.state);
        // SAFETY: the state belongs to the table, and the builder is that of an open scope.
        let emit = |builder| unsafe { call(state, builder, inputs[..].into()) }.into();
        let outputs = with_builder(emit);
        outputs.into_iter().flatten().map(Value).collect()
    }
}
