//! The graphs that an operator emits: its body, and its gradient.

use std::sync::{Arc, OnceLock};

use remx_abi::{
    Device, GradientCall, Mode, RSlice, Result, Spec, Traits, ValueId, ensure, error, role,
};

use super::trace::{GraphTracer, Tracer};
use super::{
    Gradient, Graph, Label, Node, Op, Options, Plan, Program, Source, Usage, Value, differentiate,
    eager,
};
use crate::array::Array;
use crate::base::Mutex;
use crate::operator::Prepared;

/// A graph, and what it has been compiled to.
#[derive(Default)]
pub(crate) struct Recipe {
    pub graph: Graph,
    /// For dense inputs and no gradient, which is what eager calls mostly need.
    plain: OnceLock<Plan>,
    is_optimized: bool,
    programs: Mutex<Vec<(Usage, Arc<Program>)>>,
}

impl Recipe {
    pub(super) fn new(graph: Graph) -> Self {
        Self { graph, ..Self::default() }
    }

    /// For a graph that has been optimized already, whatever the storage of its inputs is.
    pub(super) fn optimized(graph: Graph) -> Self {
        Self { plain: Plan::new(graph.clone()).into(), is_optimized: true, ..Self::new(graph) }
    }

    pub(super) fn output_specs(&self) -> Vec<Spec> {
        self.graph.specs_of(&self.graph.outputs)
    }

    /// `mode` is that of its calls, and its first outputs are `visible`.
    pub fn program(&self, usage: Usage, mode: Mode, visible: usize) -> Result<Arc<Program>> {
        if let Some((_, known)) = self.programs.lock().iter().find(|(key, _)| *key == usage) {
            return Ok(known.clone());
        }
        let options = Options { mode, visible, recomputes: false, heads: Arc::default() };
        let program = Program::compile(self.graph.clone(), usage.clone(), options)?;
        self.programs.lock().push((usage, program.clone()));
        Ok(program)
    }

    /// As [`Plan::run`].
    pub fn run(
        &self,
        inputs: Vec<Array>,
        destinations: &[Option<Array>],
        private: usize,
        device: Device,
    ) -> Result<Vec<Array>> {
        if !self.is_optimized && inputs.iter().any(Array::is_sparse) {
            let usage = inputs.iter().map(|input| (input.storage_kind(), false)).collect();
            let passes = self.program(usage, Mode::NONE, 0)?.passes()?;
            return passes.forward.run(inputs, destinations, private, device);
        }
        self.plan()?.run(inputs, destinations, private, device)
    }

    /// For dense inputs.
    pub(crate) fn plan(&self) -> Result<&Plan> {
        if self.plain.get().is_none() {
            let plan = Plan::new(self.graph.optimized(&[])?.0);
            self.plain.get_or_init(|| plan);
        }
        Ok(self.plain.wait())
    }
}

fn tracer(inputs: Vec<Spec>, mode: Mode) -> GraphTracer {
    GraphTracer { graph: Graph::new(inputs), mode }
}

/// The body of a composition.
pub(super) fn trace_body(op: &Prepared) -> Result<Recipe> {
    let mut tracer = tracer(op.inputs.clone(), op.mode);
    tracer.graph.outputs = <dyn Tracer>::compose(&mut tracer, op)?;
    tracer.graph.prune();
    Ok(Recipe::new(labelled(tracer.graph, op, 0)))
}

/// The calls that stand for a kernel, if its operator has any.
pub(super) fn trace_lowering(op: &Prepared) -> Result<Option<Recipe>> {
    trace_body(op).map(|body| Some(body).filter(|body| !body.graph.outputs.is_empty()))
}

fn labelled(mut graph: Graph, op: &Prepared, order: usize) -> Graph {
    for Node { label, .. } in &mut graph.nodes {
        // However often the recipe has differentiated its own calls, to the user it is one step.
        label.order = order.max(label.order.min(1));
        label.operator =
            label.operator.filter(|_| label.layer.is_some()).or(Some(op.config.name()));
    }
    graph
}

/// An operator that keeps statistics, and then the calls that move them. It reads copies of them, so
/// that it can be run again later.
pub(super) fn trace_with_update(op: Arc<Op>) -> Result<Recipe> {
    let update = op.config.operator.table.update_statistics();
    let update = update.ok_or_else(|| error!("it keeps statistics, but cannot update them"))?;
    let mut tracer = tracer([&op.inputs[..], &op.outputs].concat(), op.mode);
    <dyn Tracer>::run(&mut tracer, op.mode, |builder, values| {
        // SAFETY: the state belongs to the table.
        unsafe { update(&op.config.instance.state, builder, values.into()) }
    })?;
    let (update, mut graph) = (tracer.graph, Graph::new(op.inputs.clone()));
    let is_updated = update.mutated_values();
    let operand = |input: Value| match is_updated[input] {
        true => copied(&mut graph, input, op.mode),
        false => Ok(input),
    };
    let operands = (0..op.inputs.len()).map(operand).collect::<Result<_>>()?;
    graph.outputs = graph.call(op.clone(), operands, Label::default());
    graph.inline(&update, &[graph.inputs(), graph.outputs.clone()].concat(), &Label::default());
    Ok(Recipe::new(labelled(graph, &op, 0)))
}

fn copied(graph: &mut Graph, value: Value, mode: Mode) -> Result<Value> {
    graph.call_role((role::COPY, Vec::new()), vec![value], graph.specs[value].clone(), mode)
}

/// A graph whose inputs are all that a gradient of `op` may read: inputs, outputs and head gradients.
fn gradient_tracer(op: &Prepared) -> GraphTracer {
    let specs = [&op.inputs[..], &op.outputs, &op.outputs[..op.config.visible]].concat();
    // What a gradient computes again must not move statistics again.
    tracer(specs, op.mode.with(Mode::LEARNING, false))
}

/// Keeps only what the graph of a [`gradient_tracer`] needs.
fn as_gradient(op: &Prepared, mut graph: Graph, targets: Vec<usize>) -> Gradient {
    let (input_count, output_count) = (op.inputs.len(), op.outputs.len());
    let source = |value: Value| match value.checked_sub(input_count) {
        None => Source::Input(value),
        Some(output) if output < output_count => Source::Output(output),
        Some(later) => Source::Head(later - output_count),
    };
    graph.prune();
    let (graph, read) = graph.cut(&graph.nodes.iter().collect::<Vec<_>>(), &graph.outputs);
    let sources: Vec<Source> = read.into_iter().map(source).collect();
    let is_loss = !sources.iter().any(|source| matches!(source, Source::Head(_)));
    let is_label = |&input: &usize| is_loss && input > 0 && sources.contains(&Source::Input(input));
    let labels = (0..input_count).filter(is_label).collect();
    Gradient::new(Recipe::new(graph), sources, targets, labels)
}

/// The gradient that an operator states.
pub(super) fn trace_gradient(op: &Op, wanted: &[bool]) -> Result<Gradient> {
    let (config, input_count, output_count) = (&op.config, op.inputs.len(), op.outputs.len());
    let mut tracer = gradient_tracer(op);
    let mode = tracer.mode;
    let results = <dyn Tracer>::run(&mut tracer, mode, |builder, values| {
        let (inputs, rest) = values.split_at(input_count);
        let (outputs, heads) = rest.split_at(output_count);
        let [inputs, outputs, output_gradients] = [inputs, outputs, heads].map(RSlice::from);
        let call =
            GradientCall { builder, inputs, outputs, output_gradients, wanted: wanted.into() };
        // SAFETY: the state belongs to the table.
        unsafe { config.operator.table.gradient()(&config.instance.state, &call) }
    })?;
    let given = results.len();
    ensure!(given == input_count, "it gives {given} values for {input_count} inputs");
    let targets: Vec<usize> =
        (0..input_count).filter(|&i| wanted[i] && results[i] != ValueId::NONE).collect();
    for &input in &targets {
        let value = <dyn Tracer>::value(&tracer, results[input])?;
        let (name, has, needs) =
            (&config.inputs()[input].name, &tracer.graph.specs[value], &op.inputs[input]);
        ensure!(has == needs, "it gives {has} for {name}, which is {needs}");
        tracer.graph.outputs.push(value);
    }
    let mut graph = tracer.graph;
    // A callback may write its head gradients, which other branches may share. So it gets copies.
    if graph.nodes.iter().filter_map(|node| node.op()).any(|op| op.contains(Traits::REENTRANT)) {
        let (recipe, mut operands) = (graph.clone(), graph.inputs());
        graph = gradient_tracer(op).graph;
        for head in &mut operands[input_count + output_count..] {
            *head = copied(&mut graph, *head, mode)?;
        }
        graph.outputs = graph.inline(&recipe, &operands, &Label::default());
    }
    Ok(as_gradient(op, labelled(graph, op, 1), targets))
}

/// The gradient of a composition that has stayed whole: a backend's kernel, or else that of its body,
/// which is computed again as far as that needs it.
pub(super) fn derive_gradient(op: &Op, body: &Graph, wanted: &[bool]) -> Result<Gradient> {
    let GraphTracer { mut graph, mode } = gradient_tracer(op);
    let (input_count, visible) = (op.inputs.len(), op.config.visible);
    let heads: Vec<Value> = (input_count + op.outputs.len()..graph.input_count).collect();
    let joint = differentiate(&body.differentiable(), wanted, &vec![true; visible], mode)?;
    let inputs: Vec<Value> = (0..input_count).collect();
    let Some(kernel) = op.gradient_kernel() else {
        graph.outputs = joint.inline_into(&mut graph, &inputs, &heads);
        return Ok(as_gradient(op, labelled(graph, op, 1), joint.targets));
    };
    // The body's gradient is the kernel's own body, which higher orders differentiate.
    let mut plain = Graph::new(kernel.inputs.clone());
    let operands = plain.inputs();
    let parts = joint.inline_into(&mut plain, &operands[visible..], &operands[..visible]);
    for (input, spec) in op.inputs.iter().enumerate() {
        let part = joint.targets.binary_search(&input).map(|place| Ok(parts[place]));
        let zeros = |_| plain.call_role(eager::fill(spec, 0.0), Vec::new(), spec.clone(), mode);
        let part = part.unwrap_or_else(zeros)?;
        plain.outputs.push(part);
    }
    let kernel = Op::with_body(kernel, Some(Recipe::new(plain)));
    let parts = graph.call(kernel, [heads, inputs].concat(), Label::default());
    graph.outputs = joint.targets.iter().map(|&input| parts[input]).collect();
    Ok(as_gradient(op, labelled(graph, op, 1), joint.targets))
}
