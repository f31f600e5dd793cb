//! The builder that compositions and gradients emit their calls into.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, Attr, Builder, BuilderRef, BuilderTable, ComposeCall, Error, Mode, Outcome,
    RSlice, RStr, RVec, Result, Spec, Traits, ValueId, ensure, error, guard,
};
use remx_registry::Slot;

use super::{Graph, Label, Node, Op, Value};
use crate::operator::{Config, Prepared};

/// How deep compositions may call each other.
const MAX_NESTING: usize = 64;

/// Where a recipe's calls go: into a graph, or for an operator that reads data, straight to the engine.
pub(crate) trait Tracer: Any {
    /// Of each value so far.
    fn specs(&self) -> &[Spec];

    fn call(&mut self, slot: &'static Slot, call: Emitted) -> Result<Vec<Value>>;

    fn read(&self, _: Value) -> Result<ArrayHandle> {
        Err(needs_data("reading a value"))
    }

    /// # Safety
    /// The handle must be valid.
    unsafe fn constant(&mut self, _: ArrayHandle) -> Result<Value> {
        Err(needs_data("a constant"))
    }
}

pub(crate) struct Emitted<'a> {
    pub attrs: &'a [Attr],
    pub inputs: Vec<Value>,
    /// Empty, or what they must be.
    pub outputs: &'a [Spec],
}

pub(crate) struct GraphTracer {
    pub graph: Graph,
    pub mode: Mode,
}

impl Tracer for GraphTracer {
    fn specs(&self) -> &[Spec] {
        &self.graph.specs
    }

    fn call(&mut self, slot: &'static Slot, call: Emitted) -> Result<Vec<Value>> {
        let config = Config::new(slot, call.attrs.to_vec(), Some(call.inputs.len()))?;
        if config.has(Traits::READS_DATA) {
            return Err(needs_data(slot.name()));
        }
        let given: Vec<_> = call.outputs.iter().cloned().map(Some).collect();
        let op = Op::new(config, self.mode, self.graph.specs_of(&call.inputs), &given)?;
        Ok(self.graph.call(op, call.inputs, Label::default()))
    }
}

impl GraphTracer {
    /// Adds the backward pass of `forward`, applied to `inputs`, and returns each input's gradient.
    pub fn add_gradient(
        &mut self,
        forward: &Graph,
        [inputs, heads]: [&[Value]; 2],
        wanted: &[bool],
    ) -> Result<RVec<ValueId>> {
        let fits = wanted.len() == inputs.len()
            && self.graph.specs_of(heads) == forward.specs_of(&forward.outputs);
        ensure!(fits, "the head gradients do not match the outputs");
        let all_heads = vec![true; heads.len()];
        let joint = super::differentiate(&forward.differentiable(), wanted, &all_heads, self.mode)?;
        let parts = ids(joint.inline_into(&mut self.graph, inputs, heads));
        let mut gradients = RVec::from(vec![ValueId::NONE; inputs.len()]);
        joint.targets.iter().zip(parts).for_each(|(&input, part)| gradients[input] = part);
        Ok(gradients)
    }

    /// Differentiates the nodes that lead from `inputs` to `outputs`.
    fn differentiate(&mut self, [outputs, heads, inputs]: [&[Value]; 3]) -> Result<RVec<ValueId>> {
        // Every value so far is an input of the copy, under the same index.
        let (mut forward, wanted) =
            (Graph::new(self.graph.specs.clone()), self.graph.flags(inputs));
        let (all, mut places) = (forward.inputs(), forward.inputs());
        for node in &self.graph.nodes {
            if node.inputs.iter().any(|&value| wanted[value] || places[value] != value) {
                let inputs = node.inputs.iter().map(|&value| places[value]).collect();
                let copy = Node { inputs, ..node.clone() };
                let copies =
                    node.outputs.iter().zip(forward.push(copy, forward.specs_of(&node.outputs)));
                copies.filter(|(it, _)| !wanted[**it]).for_each(|(&it, copy)| places[it] = copy);
            }
        }
        forward.outputs = outputs.iter().map(|&value| places[value]).collect();
        forward.prune();
        let gradients = self.add_gradient(&forward, [&all, heads], &wanted)?;
        Ok(inputs.iter().map(|&input| gradients[input]).collect())
    }
}

pub(crate) fn ids(values: impl IntoIterator<Item = Value>) -> RVec<ValueId> {
    values.into_iter().map(|value| ValueId(value as u32)).collect()
}

pub(crate) fn needs_data(what: &str) -> Error {
    error!("{what} depends on data, so the operator that uses it must be declared `reads_data`")
}

impl dyn Tracer {
    /// # Safety
    /// The pointer must be that of the builder whose recipe this thread is running.
    pub unsafe fn of<'a>(builder: *mut c_void) -> &'a mut Self {
        // SAFETY: a builder is used only during `run`, and a nested recipe gets its own.
        unsafe { *builder.cast::<&mut Self>() }
    }

    pub(super) fn value(&self, id: ValueId) -> Result<Value> {
        ensure!(id != ValueId::NONE, "a zero gradient cannot be used as a value");
        ensure!((id.0 as usize) < self.specs().len(), "a value belongs to another graph");
        Ok(id.0 as usize)
    }

    pub fn values(&self, ids: &[ValueId]) -> Result<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// Runs a recipe on all values so far, and returns what it gave.
    pub(super) fn run<R>(
        mut self: &mut Self,
        mode: Mode,
        recipe: impl FnOnce(Builder, &[ValueId]) -> Outcome<R>,
    ) -> Result<R> {
        thread_local!(static NESTING: Cell<usize> = const { Cell::new(0) });
        static TABLE: LazyLock<BuilderRef> = LazyLock::new(|| {
            BuilderTable { call, read, constant, spec, differentiate }.leak_into_prefix()
        });
        let (inputs, depth) = (ids(0..self.specs().len()), NESTING.get());
        ensure!(depth < MAX_NESTING, "compositions are nested more than {MAX_NESTING} deep");
        NESTING.set(depth + 1);
        let results =
            recipe(Builder { graph: (&raw mut self).cast(), table: *TABLE, mode }, &inputs);
        NESTING.set(depth);
        results.into_result()
    }

    /// Runs the body of a composition, or the lowering of a kernel, which may decline with no values.
    pub fn compose(&mut self, op: &Prepared) -> Result<Vec<Value>> {
        let Config { operator, instance, .. } = &*op.config;
        let is_lowered = !op.config.has(Traits::COMPOSITION);
        let body = if is_lowered { operator.table.lower() } else { operator.table.compose() };
        let results = self.run(op.mode, |builder, inputs| {
            let call =
                ComposeCall { builder, inputs: inputs.into(), outputs: op.outputs[..].into() };
            // SAFETY: the state belongs to the table.
            unsafe { body(&instance.state, &call) }
        })?;
        let (given, count) = (results.len(), instance.outputs.len());
        ensure!(
            given == count || is_lowered && given == 0,
            "its body gives {given} values for {count} outputs"
        );
        self.values(&results)
    }
}

unsafe extern "C" fn call(
    tracer: *mut c_void,
    name: RStr<'_>,
    attrs: RSlice<'_, Attr>,
    inputs: RSlice<'_, ValueId>,
    outputs: RSlice<'_, Spec>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: the plugin passes the pointer of its builder.
    let tracer = unsafe { <dyn Tracer>::of(tracer) };
    guard(|| {
        let slot =
            remx_registry::slot(&name).ok_or_else(|| error!("there is no operator {name}"))?;
        let inputs = tracer.values(&inputs)?;
        tracer.call(slot, Emitted { attrs: &attrs, inputs, outputs: &outputs }).map(ids)
    })
}

unsafe extern "C" fn read(tracer: *mut c_void, value: ValueId) -> Outcome<ArrayHandle> {
    // SAFETY: as in `call`.
    let tracer = unsafe { <dyn Tracer>::of(tracer) };
    guard(|| tracer.read(tracer.value(value)?))
}

unsafe extern "C" fn constant(tracer: *mut c_void, array: ArrayHandle) -> Outcome<ValueId> {
    // SAFETY: as in `call`, and the plugin vouches for the handle.
    guard(|| Ok(ValueId(unsafe { <dyn Tracer>::of(tracer).constant(array) }? as u32)))
}

unsafe extern "C" fn spec(tracer: *mut c_void, value: ValueId) -> Outcome<Spec> {
    // SAFETY: as in `call`.
    let tracer = unsafe { <dyn Tracer>::of(tracer) };
    guard(|| Ok(tracer.specs()[tracer.value(value)?].clone()))
}

unsafe extern "C" fn differentiate(
    tracer: *mut c_void,
    outputs: RSlice<'_, ValueId>,
    heads: RSlice<'_, ValueId>,
    inputs: RSlice<'_, ValueId>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: as in `call`.
    let tracer = unsafe { <dyn Tracer>::of(tracer) };
    guard(|| {
        let [outputs, heads, inputs] = [outputs, heads, inputs].map(|ids| tracer.values(&ids));
        let live = || error!("an operator that reads data cannot differentiate its calls");
        let tracer = (tracer as &mut dyn Any).downcast_mut::<GraphTracer>().ok_or_else(live)?;
        tracer.differentiate([&outputs?, &heads?, &inputs?])
    })
}
