//! The builder that compositions and gradients emit their calls into.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Arc, LazyLock};

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, Attr, Builder, BuilderRef, BuilderTable, ComposeCall, Error, GradientCall, Mode,
    Outcome, RSlice, RStr, RVec, Result, Spec, Traits, ValueId, ensure, error, guard, role,
};

use super::differentiate::differentiate;
use super::{Gradient, Graph, Recipe, Source, Value};
use crate::autograd::Tracked;
use crate::cached_op::CachedOp;
use crate::caller::Caller;
use crate::eager;
use crate::handle::{Boxed, NdArray};
use crate::host::hand_out;
use crate::op::{Config, Prepared};
use crate::symbol::Listing;

/// How deep compositions may call each other.
const MAX_NESTING: usize = 64;

struct Tracer {
    /// It has no nodes if the calls run at once.
    graph: Graph,
    mode: Mode,
    /// For an operator that reads data: who runs its calls, and each value's array.
    live: Option<(Caller, Vec<Tracked>)>,
}

fn ids(values: impl IntoIterator<Item = Value>) -> RVec<ValueId> {
    values.into_iter().map(|value| ValueId(value as u32)).collect()
}

fn needs_data(what: &str) -> Error {
    error!("{what} depends on data, so the operator that uses it must be declared `reads_data`")
}

impl Tracer {
    fn new(inputs: Vec<Spec>, mode: Mode) -> Self {
        Self { graph: Graph::new(inputs), mode, live: None }
    }

    /// # Safety
    /// The pointer must be that of the builder whose recipe this thread is running.
    unsafe fn of<'a>(builder: *mut c_void) -> &'a mut Self {
        // SAFETY: a builder is used only during `Tracer::run`, and a nested recipe gets its own.
        unsafe { &mut *builder.cast() }
    }

    fn values(&self, ids: &[ValueId]) -> Result<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    /// Who runs the calls, and the arrays of some values, if the calls run at once.
    fn operands(&self, values: &[Value]) -> Option<(Caller, Vec<Tracked>)> {
        let (caller, arrays) = self.live.as_ref()?;
        Some((*caller, values.iter().map(|&value| arrays[value].clone()).collect()))
    }

    fn add_arrays(&mut self, made: Vec<Tracked>) -> Result<RVec<ValueId>> {
        let (_, arrays) = self.live.as_mut().ok_or_else(|| needs_data("a constant"))?;
        let first = arrays.len();
        self.graph.specs.extend(made.iter().map(|made| made.array.spec()));
        arrays.extend(made);
        Ok(ids(first..arrays.len()))
    }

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
        let inputs = self.values(inputs)?;
        if let Some((caller, operands)) = self.operands(&inputs) {
            let attrs: Vec<_> =
                attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
            let given = outputs.iter().map(|spec| Some((spec.shape(), spec.dtype())));
            let op = eager::prepare_for(slot, &attrs, self.mode, &operands, given)?;
            return self.add_arrays(caller.call(
                &op,
                &operands,
                &vec![None; op.config.outputs().len()],
            )?);
        }
        let config = Config::new(slot, attrs.to_vec(), Some(inputs.len()))?;
        if config.has(Traits::READS_DATA) {
            return Err(needs_data(name));
        }
        let given: Vec<_> = outputs.iter().cloned().map(Some).collect();
        let op = Prepared::new(config, self.mode, self.graph.specs_of(&inputs), &given)?;
        Ok(ids(self.graph.push(op, inputs)))
    }

    /// Runs a recipe, and returns the tracer with the values that the recipe gave.
    fn run(
        mut self,
        recipe: impl FnOnce(Builder, &[ValueId]) -> Outcome<RVec<ValueId>>,
    ) -> Result<(Self, RVec<ValueId>)> {
        thread_local!(static NESTING: Cell<usize> = const { Cell::new(0) });
        static TABLE: LazyLock<BuilderRef> = LazyLock::new(|| {
            BuilderTable { call, read, constant, spec, differentiate: differentiate_nodes }
                .leak_into_prefix()
        });
        ensure!(
            NESTING.get() < MAX_NESTING,
            "compositions are nested more than {MAX_NESTING} deep"
        );
        let (inputs, mode) = (ids(0..self.graph.specs.len()), self.mode);
        NESTING.set(NESTING.get() + 1);
        let results =
            recipe(Builder { graph: (&raw mut self).cast(), table: *TABLE, mode }, &inputs);
        NESTING.set(NESTING.get() - 1);
        Ok((self, results.into_result()?))
    }

    /// Runs the body of a composition, and returns the tracer with the body's values.
    fn compose(self, config: &Config, outputs: &[Spec]) -> Result<(Self, Vec<Value>)> {
        let (tracer, results) = self.run(|builder, inputs| {
            let call = ComposeCall { builder, inputs: inputs.into(), outputs: outputs.into() };
            // SAFETY: the state belongs to the table.
            unsafe { config.operator.table.compose()(&config.instance.state, &call) }
        })?;
        let count = config.outputs().len();
        ensure!(
            results.len() == count,
            "its body gives {} values for {count} outputs",
            results.len()
        );
        tracer.values(&results).map(|values| (tracer, values))
    }

    /// Adds `forward` and its backward pass, and returns each input's gradient.
    fn add_gradient(
        &mut self,
        forward: &Graph,
        [inputs, heads]: [&[Value]; 2],
        wanted: &[bool],
    ) -> Result<RVec<ValueId>> {
        let mut forward = forward.expanded(Prepared::differentiable_expansion);
        let fits = wanted.len() == inputs.len()
            && self.graph.specs_of(heads) == forward.specs_of(&forward.outputs);
        ensure!(fits, "the head gradients do not match the outputs");
        let gradient = differentiate(
            &mut forward,
            wanted,
            (&vec![true; heads.len()], heads.len()),
            self.mode,
        )?;
        let outputs = self.graph.inline(&forward, inputs, |_| None);
        let operand = |&source| match source {
            Source::Input(index) => inputs[index],
            Source::Output(index) => outputs[index],
            Source::Head(index) => heads[index],
        };
        let operands: Vec<Value> = gradient.sources.iter().map(operand).collect();
        let parts = ids(self.graph.inline(&gradient.recipe.graph, &operands, |_| None));
        let mut gradients = RVec::from(vec![ValueId::NONE; inputs.len()]);
        gradient.targets.iter().zip(parts).for_each(|(&input, part)| gradients[input] = part);
        Ok(gradients)
    }

    /// Differentiates the nodes that lead from `inputs` to `outputs`.
    fn differentiate(&mut self, [outputs, heads, inputs]: [&[Value]; 3]) -> Result<RVec<ValueId>> {
        ensure!(self.live.is_none(), "an operator that reads data cannot differentiate its calls");
        // Every value so far is an input of the copy, under the same index.
        let all: Vec<Value> = (0..self.graph.specs.len()).collect();
        let (mut forward, mut places) = (Graph::new(self.graph.specs.clone()), all.clone());
        let mut wanted = vec![false; all.len()];
        inputs.iter().for_each(|&input| wanted[input] = true);
        for node in &self.graph.nodes {
            if node.inputs.iter().any(|&value| wanted[value] || places[value] != value) {
                let operands = node.inputs.iter().map(|&value| places[value]).collect();
                let copies = node.outputs.iter().zip(forward.push(node.op.clone(), operands));
                copies
                    .filter(|&(&value, _)| !wanted[value])
                    .for_each(|(&value, copy)| places[value] = copy);
            }
        }
        forward.outputs = outputs.iter().map(|&value| places[value]).collect();
        forward.prune();
        let gradients = self.add_gradient(&forward, [&all, heads], &wanted)?;
        Ok(inputs.iter().map(|&input| gradients[input]).collect())
    }

    /// The graph of a symbol for these inputs.
    fn build(&self, symbol: &Listing, inputs: &[Value]) -> Result<Graph> {
        let needed = symbol.variables().len();
        ensure!(
            inputs.len() == needed,
            "the subgraph takes {needed} inputs, but got {}",
            inputs.len()
        );
        if symbol.reads_data() || self.live.is_some() {
            return Err(needs_data("the subgraph"));
        }
        super::program::build(
            &symbol.with_current_operators()?,
            self.graph.specs_of(inputs),
            self.mode,
        )
    }
}

unsafe extern "C" fn call(
    tracer: *mut c_void,
    operator: RStr<'_>,
    attrs: RSlice<'_, Attr>,
    inputs: RSlice<'_, ValueId>,
    outputs: RSlice<'_, Spec>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: the plugin passes the pointer of its builder.
    guard(|| unsafe { Tracer::of(tracer) }.call(&operator, &attrs, &inputs, &outputs))
}

unsafe extern "C" fn read(tracer: *mut c_void, value: ValueId) -> Outcome<ArrayHandle> {
    // SAFETY: as in `call`.
    let tracer = unsafe { Tracer::of(tracer) };
    guard(|| {
        let (_, arrays) = tracer.live.as_ref().ok_or_else(|| needs_data("reading a value"))?;
        Ok(hand_out(arrays[tracer.value(value)?].array.clone()))
    })
}

unsafe extern "C" fn constant(tracer: *mut c_void, array: ArrayHandle) -> Outcome<ValueId> {
    // SAFETY: as in `call`, and the plugin vouches for the handle.
    let (tracer, array) = unsafe { (Tracer::of(tracer), NdArray::from_handle(array.0)) };
    guard(|| Ok(tracer.add_arrays(vec![array?.array()?.into()])?[0]))
}

unsafe extern "C" fn spec(tracer: *mut c_void, value: ValueId) -> Outcome<Spec> {
    // SAFETY: as in `call`.
    let tracer = unsafe { Tracer::of(tracer) };
    guard(|| Ok(tracer.graph.specs[tracer.value(value)?].clone()))
}

unsafe extern "C" fn differentiate_nodes(
    tracer: *mut c_void,
    outputs: RSlice<'_, ValueId>,
    heads: RSlice<'_, ValueId>,
    inputs: RSlice<'_, ValueId>,
) -> Outcome<RVec<ValueId>> {
    // SAFETY: as in `call`.
    let tracer = unsafe { Tracer::of(tracer) };
    guard(|| {
        let [outputs, heads, inputs] = [outputs, heads, inputs].map(|ids| tracer.values(&ids));
        tracer.differentiate([&outputs?, &heads?, &inputs?])
    })
}

/// Adds the nodes of a symbol to a recipe, or runs them.
///
/// # Safety
/// The builder must be that of the recipe which this thread is running.
pub(crate) unsafe fn call_symbol(
    builder: Builder,
    symbol: &CachedOp,
    inputs: &[ValueId],
) -> Result<RVec<ValueId>> {
    // SAFETY: the caller's promise.
    let tracer = unsafe { Tracer::of(builder.graph) };
    let inputs = tracer.values(inputs)?;
    if let Some((caller, operands)) = tracer.operands(&inputs) {
        return tracer.add_arrays(symbol.call(&operands, &[], caller)?);
    }
    let graph = tracer.build(symbol.listing(), &inputs)?;
    Ok(ids(tracer.graph.inline(&graph, &inputs, |_| None)))
}

/// Adds a symbol and its backward pass to a recipe, and returns each input's gradient.
///
/// # Safety
/// As for [`call_symbol`].
pub(crate) unsafe fn differentiate_symbol(
    builder: Builder,
    symbol: &Listing,
    [inputs, heads]: [&[ValueId]; 2],
    wanted: &[bool],
) -> Result<RVec<ValueId>> {
    // SAFETY: the caller's promise.
    let tracer = unsafe { Tracer::of(builder.graph) };
    let (inputs, heads) = (tracer.values(inputs)?, tracer.values(heads)?);
    let forward = tracer.build(symbol, &inputs)?;
    tracer.add_gradient(&forward, [&inputs, &heads], wanted)
}

/// The body of a composition.
pub(crate) fn trace_body(
    config: &Config,
    mode: Mode,
    inputs: &[Spec],
    outputs: &[Spec],
) -> Result<Recipe> {
    let (Tracer { mut graph, .. }, values) =
        Tracer::new(inputs.to_vec(), mode).compose(config, outputs)?;
    graph.outputs = values;
    graph.prune();
    Ok(Recipe::new(graph))
}

/// The calls that stand for a kernel, if its operator has any.
pub(crate) fn trace_lowering(op: &Prepared) -> Result<Option<Recipe>> {
    let (mut tracer, results) =
        Tracer::new(op.inputs.clone(), op.mode).run(|builder, inputs| {
            let call =
                ComposeCall { builder, inputs: inputs.into(), outputs: op.outputs[..].into() };
            // SAFETY: the state belongs to the table.
            unsafe { op.config.operator.table.lower()(&op.config.instance.state, &call) }
        })?;
    if results.is_empty() {
        return Ok(None);
    }
    let (given, count) = (results.len(), op.outputs.len());
    ensure!(given == count, "it lowers to {given} values for {count} outputs");
    tracer.graph.outputs = tracer.values(&results)?;
    tracer.graph.prune();
    Ok(Some(Recipe::new(tracer.graph)))
}

/// An operator that keeps statistics, and then the calls that move them.
pub(crate) fn trace_with_update(op: Arc<Prepared>) -> Result<Recipe> {
    let mut tracer = Tracer::new(op.inputs.clone(), op.mode);
    tracer.graph.outputs = tracer.graph.push(op.clone(), (0..op.inputs.len()).collect());
    let update = op.config.operator.table.update_statistics();
    let update = update.ok_or_else(|| error!("it keeps statistics, but cannot update them"))?;
    let (tracer, _) = tracer.run(|builder, values| {
        // SAFETY: the state belongs to the table.
        unsafe { update(&op.config.instance.state, builder, values.into()) }.map(|()| RVec::new())
    })?;
    Ok(Recipe::new(tracer.graph))
}

/// Runs a composition that reads data.
pub(crate) fn run_body(op: &Prepared, inputs: &[Tracked], caller: Caller) -> Result<Vec<Tracked>> {
    let mut tracer =
        Tracer { live: Some((caller, Vec::new())), ..Tracer::new(Vec::new(), caller.mode) };
    tracer.add_arrays(inputs.to_vec())?;
    let (tracer, values) = tracer.compose(&op.config, &op.outputs)?;
    Ok(tracer.operands(&values).map(|(_, arrays)| arrays).unwrap_or_default())
}

pub(crate) fn trace_gradient(op: &Prepared, wanted: &[bool]) -> Result<Gradient> {
    let (config, input_count, output_count) = (&op.config, op.inputs.len(), op.outputs.len());
    let specs = [&op.inputs[..], &op.outputs, &op.outputs[..config.visible]].concat();
    // What a gradient computes again must not move statistics again.
    let mode = op.mode.with(Mode::LEARNING, false);
    let (mut tracer, results) = Tracer::new(specs, mode).run(|builder, values| {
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
    let mut graph = with_private_heads(tracer.graph, input_count + output_count, mode)?;
    let sources: Vec<_> = graph.drop_unused_inputs().into_iter().map(source).collect();
    let is_loss = !sources.iter().any(|source| matches!(source, Source::Head(_)));
    let is_label = |&input: &usize| is_loss && input > 0 && sources.contains(&Source::Input(input));
    let labels = (0..input_count).filter(is_label).collect();
    Ok(Gradient::new(graph, sources, targets, labels))
}

/// A callback may write its head gradients, which other branches may share. So it gets copies.
fn with_private_heads(recipe: Graph, first_head: Value, mode: Mode) -> Result<Graph> {
    if !recipe.nodes.iter().any(|node| node.op.calls_back()) {
        return Ok(recipe);
    }
    let mut graph = Graph::new(recipe.specs[..recipe.input_count].to_vec());
    let mut operands: Vec<Value> = (0..recipe.input_count).collect();
    for head in &mut operands[first_head..] {
        let spec = graph.specs[*head].clone();
        *head = graph.push_role((role::COPY, Vec::new()), vec![*head], spec, mode)?;
    }
    graph.outputs = graph.inline(&recipe, &operands, |_| None);
    Ok(graph)
}
