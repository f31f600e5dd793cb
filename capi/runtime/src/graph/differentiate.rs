//! The backward pass of a graph.

use remx_abi::{Error, Mode, Result, error, role};
use rustc_hash::FxHashMap;

use super::{Gradient, Graph, Source, Value};

struct Backward {
    /// Its inputs are every forward value under the same index, and then the heads.
    graph: Graph,
    mode: Mode,
    /// The parts of each forward value's gradient that have arrived, summed.
    totals: Vec<Option<Value>>,
}

impl Backward {
    /// Summing at once lets the parts be freed early.
    fn add(&mut self, value: Value, part: Value) -> Result<()> {
        let (sum, spec) = ((role::SUM, Vec::new()), self.graph.specs[value].clone());
        self.totals[value] = Some(match self.totals[value] {
            Some(total) => self.graph.push_role(sum, vec![total, part], spec, self.mode)?,
            None => part,
        });
        Ok(())
    }

    fn total_or_zeros(&mut self, value: Value) -> Result<Value> {
        if let Some(total) = self.totals[value] {
            return Ok(total);
        }
        let spec = self.graph.specs[value].clone();
        let fill = (role::FILL, crate::eager::fill_attrs(&spec, 0.0));
        self.graph.push_role(fill, Vec::new(), spec, self.mode)
    }
}

/// For a gradient that reads a hidden output, whose own derivative nothing states.
pub(crate) fn no_second_derivative(operator: &str) -> Error {
    error!("{operator} has no second derivative")
}

/// Differentiates those outputs of `forward` that have a head gradient with respect to the `wanted`
/// inputs, and appends the values that this needs to its outputs. Only the first outputs are
/// `visible`: the others are saved values. Its compositions must have gradients of their own.
pub(super) fn differentiate(
    forward: &mut Graph,
    wanted: &[bool],
    (has_head, visible): (&[bool], usize),
    mode: Mode,
) -> Result<Gradient> {
    let value_count = forward.specs.len();
    let mut depends = wanted.to_vec();
    depends.resize(value_count, false);
    let mut hidden_in = FxHashMap::default();
    for node in forward.nodes.iter() {
        if node.inputs.iter().any(|&value| depends[value]) {
            let (shown, hidden) = node.outputs.split_at(node.op.config.visible);
            shown.iter().for_each(|&value| depends[value] = true);
            let is_real = |value: &&Value| forward.specs[**value].dtype().is_float();
            hidden_in
                .extend(hidden.iter().filter(is_real).map(|&value| (value, node.op.config.name())));
        }
    }

    let graph = Graph::new([forward.specs.clone(), forward.specs_of(&forward.outputs)].concat());
    let mut backward = Backward { graph, mode, totals: vec![None; value_count] };
    for (head, &value) in forward.outputs.iter().enumerate().filter(|(head, _)| has_head[*head]) {
        if let Some(name) = hidden_in.get(&value).filter(|_| head >= visible) {
            return Err(no_second_derivative(name));
        }
        if depends[value] {
            backward.add(value, value_count + head)?;
        }
    }
    let mut labels = Vec::new();
    for node in forward.nodes.iter().rev() {
        if node.outputs.iter().all(|&value| backward.totals[value].is_none()) {
            continue;
        }
        let wants =
            |(index, &value): (usize, &Value)| depends[value] && !node.op.config.mutates(index);
        let gradient =
            node.op.gradient(&node.inputs.iter().enumerate().map(wants).collect::<Vec<_>>())?;
        let own_labels = gradient.labels.iter().map(|&input| node.inputs[input]);
        labels.extend(own_labels.filter(|&value| value < forward.input_count));
        let operand = |&source| match source {
            Source::Input(index) => Ok(node.inputs[index]),
            Source::Output(index) => Ok(node.outputs[index]),
            Source::Head(index) => backward.total_or_zeros(node.outputs[index]),
        };
        let operands = gradient.sources.iter().map(operand).collect::<Result<Vec<_>>>()?;
        let parts = backward.graph.inline(&gradient.recipe.graph, &operands, |_| None);
        for (&input, part) in gradient.targets.iter().zip(parts) {
            backward.add(node.inputs[input], part)?;
        }
    }

    let Backward { mut graph, totals, .. } = backward;
    let found = totals[..forward.input_count].iter().enumerate();
    let targets;
    (targets, graph.outputs) = found.filter_map(|(input, total)| Some((input, (*total)?))).unzip();
    let mut places: FxHashMap<Value, usize> = forward.outputs.iter().copied().zip(0..).collect();
    let source = |value: Value| match value.checked_sub(value_count) {
        Some(head) => Source::Head(head),
        None if value < forward.input_count => Source::Input(value),
        None => Source::Output(*places.entry(value).or_insert_with(|| {
            forward.outputs.push(value);
            forward.outputs.len() - 1
        })),
    };
    let sources = graph.drop_unused_inputs().into_iter().map(source).collect();
    Ok(Gradient::new(graph, sources, targets, labels))
}
