//! The backward twin of `Custom`.

use std::cell::RefCell;
use std::sync::Arc;

use remx_sdk::arrays::Array;
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::{Port, StorageKind};

use crate::custom::{Session, cleared};
use crate::instance::{Pass, Tag};
use crate::properties::Properties;
use crate::storage::StorageRule;

thread_local! {
    /// No attribute can hold properties, so the node that is being made finds them here.
    static NEXT: RefCell<Option<CustomBackward>> = const { RefCell::new(None) };
}

struct CustomBackward {
    op_type: String,
    properties: Arc<Properties>,
    /// For each output gradient, argument and output of the forward pass, whether it is an input.
    declared: Vec<bool>,
    storage: StorageRule,
}

pub fn gradient(op_type: &str, properties: &Arc<Properties>, g: &Backward) -> Result<Vec<Value>> {
    let (arguments, states) = g.inputs().split_at(properties.arguments.len());
    let declared = properties.backward_dependencies()?;
    let candidates = [g.output_grads(), arguments, g.outputs()].concat();
    let saved = candidates.into_iter().zip(&declared).filter(|(_, is_read)| **is_read);
    let inputs = saved.map(|(value, _)| value).chain(states.iter().copied()).chain(g.state());
    let inputs: Vec<Value> = inputs.collect();
    let call = arguments.iter().fold(op("_backward_Custom"), |call, &like| call.output_like(like));
    let (op_type, properties) = (op_type.into(), properties.clone());
    NEXT.set(Some(CustomBackward { op_type, properties, declared, storage: Default::default() }));
    let _emptied = EmptiesNext;
    Ok(call.call_all(inputs))
}

/// A call that fails early has not taken the properties, and must not keep them alive.
struct EmptiesNext;

impl Drop for EmptiesNext {
    fn drop(&mut self) {
        drop(NEXT.take());
    }
}

impl Params for CustomBackward {
    fn parse(_: &mut Attrs) -> Result<Self> {
        NEXT.take().ok_or_else(|| error!("only the gradient of Custom can call it"))
    }

    fn describe(_: &mut Vec<ParamInfo>) {}
}

impl CustomBackward {
    /// Each array of the backward callback, and its port unless it was not declared.
    fn arrays(&self) -> impl Iterator<Item = (Tag, Option<Port>)> {
        let (mut inputs, mut outputs, mut declared) = (0.., 0.., self.declared.iter());
        self.properties.backward_tags().into_iter().map(move |tag| match tag {
            Tag::InputGradient => (tag, outputs.next().map(Out)),
            _ if declared.next() == Some(&false) => (tag, None),
            _ => (tag, inputs.next().map(In)),
        })
    }
}

/// The inputs are the declared dependencies, the auxiliary states and the session.
#[operator(name = "_backward_Custom", internal)]
impl Operator for CustomBackward {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        let Properties { arguments, states, .. } = &*self.properties;
        let count = self.declared.iter().filter(|&&is_read| is_read).count();
        signature.set_inputs((0..count).map(|index| format!("dependency{index}")));
        states.iter().for_each(|name| signature.add_mutated_input(name));
        signature.receives_state();
        signature.set_outputs((0..arguments.len()).map(|index| format!("gradient{index}")));
        signature.reentrant();
        signature.any_device();
        signature.makes_sparse();
        Ok(())
    }

    fn shapes(&self, _: &mut Shapes) -> Result<()> {
        Ok(())
    }

    fn types(&self, _: &mut Types) -> Result<()> {
        Ok(())
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        let (tags, ports): (Vec<_>, Vec<_>) =
            self.arrays().filter_map(|(tag, port)| Some((tag, port?))).unzip();
        let ask = |kinds: &mut [_]| self.properties.infer_backward_storage(kinds, &tags);
        self.storage.apply(&ports, (inputs, outputs), ask).map_err(|e| e.within(&self.op_type))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        let blame = |error: Error| error.within(&self.op_type);
        self.storage.check(call).map_err(blame)?;
        let session: Arc<Session> = call.saved_state()?;
        let array = |port: Option<Port>| port.map_or_else(Array::none, |port| cleared(call, port));
        let arrays = self.arrays().map(|(tag, port)| Ok((tag, array(port)?)));
        let arrays = arrays.collect::<Result<_>>()?;
        let wanted: Vec<bool> = (0..call.output_count()).map(|index| call.wants(index)).collect();
        // Python wraps the arrays by the dependencies that were declared last, for any operator.
        self.properties.backward_dependencies().map_err(blame)?;
        session.instance.compute(Pass::Backward, arrays, &wanted, call.is_training()).map_err(blame)
    }
}
