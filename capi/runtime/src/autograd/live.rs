//! Runs the body of a composition that reads data: each call is made as it is emitted.

use remx_abi::{ArrayHandle, Result, Spec};
use remx_registry::Slot;

use super::{Caller, NdArray, Tracked};
use crate::base::Boxed;
use crate::graph::trace::{Emitted, Tracer};
use crate::graph::{Op, Value, eager};

pub(crate) struct LiveTracer {
    pub caller: Caller,
    specs: Vec<Spec>,
    arrays: Vec<Tracked>,
}

impl LiveTracer {
    pub(super) fn run(op: &Op, inputs: &[Tracked], caller: Caller) -> Result<Vec<Tracked>> {
        let mut tracer = Self { caller, specs: Vec::new(), arrays: Vec::new() };
        tracer.add(inputs.to_vec());
        <dyn Tracer>::compose(&mut tracer, op).map(|values| tracer.arrays(&values))
    }

    pub fn arrays(&self, values: &[Value]) -> Vec<Tracked> {
        values.iter().map(|&value| self.arrays[value].clone()).collect()
    }

    pub fn add(&mut self, made: Vec<Tracked>) -> Vec<Value> {
        let first = self.arrays.len();
        self.specs.extend(made.iter().map(|made| made.array.spec()));
        self.arrays.extend(made);
        (first..self.arrays.len()).collect()
    }
}

impl Tracer for LiveTracer {
    fn specs(&self) -> &[Spec] {
        &self.specs
    }

    fn call(&mut self, slot: &'static Slot, call: Emitted) -> Result<Vec<Value>> {
        let attrs: Vec<_> =
            call.attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
        let given = call.outputs.iter().map(|spec| Some((spec.shape(), spec.dtype())));
        let operands = self.arrays(&call.inputs);
        let op = eager::prepare_for(slot, &attrs, self.caller.mode, &operands, given, false)?;
        let made = self.caller.call(&op, &operands, &vec![None; op.config.outputs().len()])?;
        Ok(self.add(made))
    }

    fn read(&self, value: Value) -> Result<ArrayHandle> {
        Ok(ArrayHandle(NdArray::from(self.arrays[value].array.clone()).into_handle()))
    }

    unsafe fn constant(&mut self, array: ArrayHandle) -> Result<Value> {
        // SAFETY: the caller's promise.
        let array = unsafe { NdArray::from_handle(array.0) }?.array()?;
        Ok(self.add(vec![array.into()])[0])
    }
}
