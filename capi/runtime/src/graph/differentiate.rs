//! Extends a graph by its backward pass.

use remx_abi::{Mode, Result, role};
use rustc_hash::FxHashMap;

use super::{Action, Graph, Label, Node, Op, Source, Value, eager};

/// A forward and a backward pass as one graph, with [`Action::HeadGradients`] between them. The
/// forward values keep their indices, and the outputs are the gradients.
pub(super) struct Joint {
    pub graph: Graph,
    /// The forward outputs that get a head gradient.
    pub heads: Vec<usize>,
    /// For each output, the input whose gradient it is, in rising order.
    pub targets: Vec<usize>,
    /// The inputs that are a loss layer's labels.
    pub labels: Vec<usize>,
}

/// How a value depends on the inputs that want a gradient.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Dependence {
    None,
    /// It is a hidden output, whose derivative nothing states. Only a gradient's nodes ask for one.
    Hidden,
    Visible,
}

impl Graph {
    pub(super) fn dependence(&self, wanted: &[bool]) -> Vec<Dependence> {
        let mut all = vec![Dependence::None; self.specs.len()];
        (0..wanted.len()).filter(|&i| wanted[i]).for_each(|i| all[i] = Dependence::Visible);
        for node in &self.nodes {
            let Some(op) = node.op() else {
                node.inputs.iter().zip(&node.outputs).for_each(|(&from, &to)| all[to] = all[from]);
                continue;
            };
            if node.inputs.iter().any(|&value| flows_back(node, all[value])) {
                let (visible, hidden) = node.outputs.split_at(op.config.visible);
                visible.iter().for_each(|&value| all[value] = Dependence::Visible);
                let floats = hidden.iter().filter(|&&value| self.specs[value].dtype().is_float());
                floats.for_each(|&value| all[value] = Dependence::Hidden);
            }
        }
        all
    }
}

fn flows_back(reader: &Node, dependence: Dependence) -> bool {
    dependence == Dependence::Visible || dependence == Dependence::Hidden && reader.label.order > 0
}

struct ReverseSweep {
    joint: Joint,
    mode: Mode,
    dependence: Vec<Dependence>,
    /// For each output of a monitor's tap, its input. A label is read from there, as late as possible.
    tapped: FxHashMap<Value, Value>,
    /// The parts of each forward value's gradient that have arrived, summed.
    totals: Vec<Option<Value>>,
}

impl ReverseSweep {
    /// Summing at once lets the parts be freed early.
    fn add(&mut self, value: Value, part: Value) -> Result<()> {
        let graph = &mut self.joint.graph;
        let (sum, spec) = ((role::SUM, Vec::new()), graph.specs[value].clone());
        self.totals[value] = Some(match self.totals[value] {
            Some(total) => {
                let total = graph.call_role(sum, vec![total, part], spec, self.mode)?;
                // It counts toward the layer whose gradient has just been added.
                if let [.., last, sum] = &mut graph.nodes[..] {
                    sum.label.layer.clone_from(&last.label.layer);
                }
                total
            }
            None => part,
        });
        Ok(())
    }

    fn total_or_zeros(&mut self, value: Value) -> Result<Value> {
        let graph = &mut self.joint.graph;
        self.totals[value].map(Ok).unwrap_or_else(|| {
            let spec = graph.specs[value].clone();
            graph.call_role(eager::fill(&spec, 0.0), Vec::new(), spec, self.mode)
        })
    }

    fn through_call(&mut self, node: &Node, op: &Op) -> Result<()> {
        let label = node.full_label();
        if node.outputs[op.config.visible..].iter().any(|&value| self.totals[value].is_some()) {
            return Err(Label { order: label.order + 1, ..label }.no_derivative());
        }
        let wants = |(index, &value): (usize, &Value)| {
            flows_back(node, self.dependence[value]) && !op.config.mutates(index)
        };
        let wanted: Vec<bool> = node.inputs.iter().enumerate().map(wants).collect();
        let gradient = op.gradient(&wanted, &label)?;
        let input = |index| *self.tapped.get(&node.inputs[index]).unwrap_or(&node.inputs[index]);
        let inputs: Vec<Value> = (0..node.inputs.len()).map(input).collect();
        let labels = gradient.labels.iter().map(|&input| inputs[input]);
        self.joint.labels.extend(labels.filter(|&value| value < self.joint.graph.input_count));
        let first_new = self.joint.graph.nodes.len();
        let operand = |&source| match source {
            Source::Input(index) => Ok(inputs[index]),
            Source::Output(index) => Ok(node.outputs[index]),
            Source::Head(index) => self.total_or_zeros(node.outputs[index]),
        };
        let operands = gradient.sources.iter().map(operand).collect::<Result<Vec<_>>>()?;
        let zeros = &mut self.joint.graph.nodes[first_new..];
        zeros.iter_mut().for_each(|node| node.label.layer.clone_from(&label.layer));
        let parts = self.joint.graph.inline(&gradient.recipe.graph, &operands, &label);
        let mut parts = gradient.targets.iter().zip(parts);
        parts.try_for_each(|(&input, part)| self.add(node.inputs[input], part))
    }

    fn through(&mut self, node: &Node) -> Result<()> {
        let watch = match &node.action {
            Action::Call(op) => return self.through_call(node, op),
            Action::Tap(watch) => watch.clone(),
            Action::HeadGradients | Action::Show(_) => return Ok(()),
        };
        let shown = node.outputs.iter().map(|&value| self.total_or_zeros(value));
        let show = Node::new(Action::Show(watch), shown.collect::<Result<_>>()?, Label::default());
        self.joint.graph.push(show, Vec::new());
        let mut pairs = node.inputs.iter().zip(&node.outputs);
        pairs.try_for_each(|(&from, &to)| self.totals[to].map_or(Ok(()), |it| self.add(from, it)))
    }
}

/// Differentiates the outputs that have a head gradient with respect to the `wanted` inputs.
/// `forward` must be [differentiable](Graph::differentiable).
pub(super) fn differentiate(
    forward: &Graph,
    wanted: &[bool],
    has_head: &[bool],
    mode: Mode,
) -> Result<Joint> {
    let (dependence, mut graph) = (forward.dependence(wanted), forward.clone());
    let counts =
        |&head: &usize| has_head[head] && dependence[forward.outputs[head]] > Dependence::None;
    let heads: Vec<usize> = (0..has_head.len()).filter(counts).collect();
    let values: Vec<Value> = heads.iter().map(|&head| forward.outputs[head]).collect();
    let between = Node::new(Action::HeadGradients, forward.outputs.clone(), Label::default());
    let given = graph.push(between, forward.specs_of(&values));
    let joint = Joint { graph, heads, targets: Vec::new(), labels: Vec::new() };
    let (totals, mode) = (vec![None; forward.specs.len()], mode.with(Mode::LEARNING, false));
    let taps = forward.nodes.iter().filter(|node| node.op().is_none());
    let tapped = taps.flat_map(|tap| tap.outputs.iter().copied().zip(tap.inputs.clone())).collect();
    let mut sweep = ReverseSweep { joint, mode, dependence, tapped, totals };
    values.into_iter().zip(given).try_for_each(|(value, head)| sweep.add(value, head))?;
    for node in forward.nodes.iter().rev() {
        if node.outputs.iter().any(|&value| sweep.totals[value].is_some()) {
            sweep.through(node)?;
        }
    }
    let ReverseSweep { mut joint, totals, .. } = sweep;
    let found = totals[..forward.input_count].iter().enumerate();
    (joint.targets, joint.graph.outputs) =
        found.filter_map(|(input, total)| Some((input, (*total)?))).unzip();
    joint.graph.prune();
    Ok(joint)
}

impl Joint {
    fn boundary(&self) -> usize {
        let is_between = |node: &Node| matches!(node.action, Action::HeadGradients);
        self.graph.nodes.iter().position(is_between).expect("a joint graph has head gradients")
    }

    /// The forward nodes, the one between the passes, and the backward nodes.
    pub(super) fn split(&self) -> (&[Node], &Node, &[Node]) {
        let (nodes, place) = (&self.graph.nodes, self.boundary());
        (&nodes[..place], &nodes[place], &nodes[place + 1..])
    }

    pub(super) fn set_forward_outputs(&mut self, values: &[Value]) {
        let place = self.boundary();
        self.graph.nodes[place].inputs = values.to_vec();
    }

    /// The backward pass, after the forward nodes that make what it reads and is not saved. It also
    /// returns the values that this takes.
    pub(super) fn backward_pass(&self, is_saved: impl Fn(Value) -> bool) -> (Graph, Vec<Value>) {
        let (forward, _, backward) = self.split();
        let read = backward.iter().flat_map(|node| &node.inputs).chain(&self.graph.outputs);
        let mut is_read = self.graph.flags(read);
        let mut nodes = Vec::new();
        for node in forward.iter().rev() {
            if node.outputs.iter().any(|&value| is_read[value] && !is_saved(value)) {
                node.inputs.iter().for_each(|&value| is_read[value] = true);
                nodes.push(node);
            }
        }
        nodes.reverse();
        nodes.extend(backward);
        self.graph.cut(&nodes, &self.graph.outputs)
    }

    /// As [`Joint::backward_pass`], but it uses what `is_saved` only if that spares all recomputation.
    /// A value that is computed again may be fused, and so round, in another way. The gradient of `max`
    /// would then find no input that equals its saved output. What `is_fixed` is never computed again.
    pub(super) fn consistent_pass(
        &self,
        is_fixed: &[bool],
        is_saved: impl Fn(Value) -> bool,
    ) -> (Graph, Vec<Value>) {
        let (forward, _, backward) = self.split();
        let is_made = self.graph.flags(forward.iter().flat_map(|node| &node.outputs));
        let mut read = backward.iter().flat_map(|node| &node.inputs).chain(&self.graph.outputs);
        let has_all = read.all(|&value| !is_made[value] || is_fixed[value] || is_saved(value));
        self.backward_pass(|value| has_all || is_fixed[value])
    }

    /// What the graph's inputs and head gradients are to a backward pass.
    pub(super) fn sources(&self) -> FxHashMap<Value, Source> {
        let heads = self.split().1.outputs.iter().zip(&self.heads);
        let inputs = (0..self.graph.input_count).map(|input| (input, Source::Input(input)));
        inputs.chain(heads.map(|(&value, &head)| (value, Source::Head(head)))).collect()
    }

    /// Appends a backward pass that computes again what it needs, and returns the targets' gradients.
    pub(super) fn inline_into(
        &self,
        graph: &mut Graph,
        inputs: &[Value],
        heads: &[Value],
    ) -> Vec<Value> {
        let ((pass, read), sources) = (self.backward_pass(|_| false), self.sources());
        let operand = |value| match sources[value] {
            Source::Head(head) => heads[head],
            _ => inputs[*value],
        };
        graph.inline(&pass, &read.iter().map(operand).collect::<Vec<_>>(), &Label::default())
    }
}
