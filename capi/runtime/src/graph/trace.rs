//! The builder that compositions and gradients emit their calls into.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::LazyLock;

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    Attr, Builder, BuilderRef, BuilderTable, ComposeCall, GradientCall, Mode, Outcome, RSlice,
    RStr, RVec, Result, Spec, ValueId, ensure, error, guard,
};

use super::{Graph, Recipe, Value};
use crate::op::{Config, Prepared};
use crate::symbol::Listing;

/// How deep compositions may call each other.
const MAX_NESTING: usize = 64;

struct Tracer {
    graph: Graph,
    mode: Mode,
}

impl Tracer {
    fn value(&self, id: ValueId) -> Result<Value> {
        ensure!(id != ValueId::NONE, "a zero gradient cannot be used as a value");
        ensure!((id.0 as usize) < self.graph.specs.len(), "a value belongs to another graph");
        Ok(id.0 as usize)
    }

    fn call(
        &mut self,
        name: &str,
        attrs: &[Attr],
        inputs: &[ValueId],
        outputs: &[Spec],
    ) -> Result<RVec<ValueId>> {
        let slot =
            remx_registry::slot(name).ok_or_else(|| error!("there is no operator {name}"))?;
        let inputs = inputs.iter().map(|&id| self.value(id)).collect::<Result<Vec<_>>>()?;
        let config = Config::new(slot, attrs.to_vec(), Some(inputs.len()))?;
        let given: Vec<_> = outputs.iter().cloned().map(Some).collect();
        let op = Prepared::new(config, self.mode, self.graph.specs_of(&inputs), &given)?;
        Ok(self.graph.push(op, inputs).into_iter().map(|value| ValueId(value as u32)).collect())
    }

    /// Runs a recipe, and returns the tracer with the values that the recipe gave.
    fn run(
        inputs: Vec<Spec>,
        mode: Mode,
        recipe: impl FnOnce(Builder, &[ValueId]) -> Outcome<RVec<ValueId>>,
    ) -> Result<(Self, RVec<ValueId>)> {
        thread_local!(static NESTING: Cell<usize> = const { Cell::new(0) });
        static TABLE: LazyLock<BuilderRef> =
            LazyLock::new(|| BuilderTable { call, spec }.leak_into_prefix());
        ensure!(
            NESTING.get() < MAX_NESTING,
            "compositions are nested more than {MAX_NESTING} deep"
        );
        let ids: Vec<ValueId> = (0..inputs.len() as u32).map(ValueId).collect();
        let mut tracer = Self { graph: Graph::new(inputs), mode };
        NESTING.set(NESTING.get() + 1);
        let results =
            recipe(Builder { graph: (&raw mut tracer).cast(), table: *TABLE, mode }, &ids);
        NESTING.set(NESTING.get() - 1);
        Ok((tracer, results.into_result()?))
    }
}

unsafe extern "C" fn call(
    tracer: *mut c_void,
    operator: RStr<'_>,
    attrs: RSlice<'_, Attr>,
    inputs: RSlice<'_, ValueId>,
    outputs: RSlice<'_, Spec>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: a builder is used only during `Tracer::run`, and a nested recipe gets its own.
    let tracer = unsafe { &mut *tracer.cast::<Tracer>() };
    guard(|| tracer.call(&operator, &attrs, &inputs, &outputs))
}

unsafe extern "C" fn spec(tracer: *mut c_void, value: ValueId) -> Outcome<Spec> {
    // SAFETY: as in `call`.
    let tracer = unsafe { &*tracer.cast::<Tracer>() };
    guard(|| Ok(tracer.graph.specs[tracer.value(value)?].clone()))
}

/// Adds the nodes of a symbol to a recipe.
///
/// # Safety
/// The builder must be that of the recipe which this thread is running.
pub(crate) unsafe fn trace_symbol(
    builder: Builder,
    symbol: &Listing,
    inputs: &[ValueId],
) -> Result<RVec<ValueId>> {
    // SAFETY: the caller's promise.
    let tracer = unsafe { &mut *builder.graph.cast::<Tracer>() };
    let inputs = inputs.iter().map(|&id| tracer.value(id)).collect::<Result<Vec<_>>>()?;
    let needed = symbol.variables().len();
    ensure!(inputs.len() == needed, "the subgraph takes {needed} inputs, but got {}", inputs.len());
    let graph = super::program::build(
        &symbol.with_current_operators()?,
        tracer.graph.specs_of(&inputs),
        tracer.mode,
    )?;
    Ok(tracer
        .graph
        .inline(&graph, &inputs, |_| None)
        .into_iter()
        .map(|value| ValueId(value as u32))
        .collect())
}

/// The body of a composition.
pub(crate) fn trace_body(
    config: &Config,
    mode: Mode,
    inputs: &[Spec],
    outputs: &[Spec],
) -> Result<Recipe> {
    let (mut tracer, results) = Tracer::run(inputs.to_vec(), mode, |builder, inputs| {
        let call = ComposeCall { builder, inputs: inputs.into(), outputs: outputs.into() };
        // SAFETY: the state belongs to the table.
        unsafe { config.operator.table.compose()(&config.instance.state, &call) }
    })?;
    let count = config.outputs().len();
    ensure!(results.len() == count, "its body gives {} values for {count} outputs", results.len());
    tracer.graph.outputs = results.into_iter().map(|id| tracer.value(id)).collect::<Result<_>>()?;
    tracer.graph.prune();
    Ok(Recipe::new(tracer.graph))
}

/// What an input of a backward graph is, in terms of the forward pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Input(usize),
    Output(usize),
    /// The gradient of a visible output.
    Head(usize),
}

/// The backward pass of an operator or of a whole graph.
pub(crate) struct Gradient {
    pub recipe: Recipe,
    /// For each input of the recipe. Nothing else has to be kept from the forward pass.
    pub sources: Vec<Source>,
    /// For each output of the recipe, the forward input whose gradient it is. The rest are zero.
    pub targets: Vec<usize>,
}

pub(crate) fn trace_gradient(op: &Prepared, wanted: &[bool]) -> Result<Gradient> {
    let (config, input_count, output_count) = (&op.config, op.inputs.len(), op.outputs.len());
    let specs = [&op.inputs[..], &op.outputs, &op.outputs[..config.visible]].concat();
    let (mut tracer, results) = Tracer::run(specs, op.mode, |builder, values| {
        let (inputs, rest) = values.split_at(input_count);
        let (outputs, heads) = rest.split_at(output_count);
        let [inputs, outputs, output_gradients] = [inputs, outputs, heads].map(RSlice::from);
        let call =
            GradientCall { builder, inputs, outputs, output_gradients, wanted: wanted.into() };
        // SAFETY: the state belongs to the table.
        unsafe { config.operator.table.gradient()(&config.instance.state, &call) }
    })?;
    ensure!(
        results.len() == input_count,
        "it gives {} values for {input_count} inputs",
        results.len()
    );
    let targets: Vec<usize> =
        (0..input_count).filter(|&i| wanted[i] && results[i] != ValueId::NONE).collect();
    for &input in &targets {
        let value = tracer.value(results[input])?;
        let (name, has, needs) =
            (&config.inputs()[input].name, &tracer.graph.specs[value], &op.inputs[input]);
        ensure!(has == needs, "it gives {has} for {name}, which is {needs}");
        tracer.graph.outputs.push(value);
    }
    let source = |index: usize| match index.checked_sub(input_count) {
        None => Source::Input(index),
        Some(output) if output < output_count => Source::Output(output),
        Some(later) => Source::Head(later - output_count),
    };
    let sources = tracer.graph.drop_unused_inputs().into_iter().map(source).collect();
    Ok(Gradient { recipe: Recipe::new(tracer.graph), sources, targets })
}
