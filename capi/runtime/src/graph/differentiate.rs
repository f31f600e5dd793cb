//! The backward pass of a graph.

use remx_abi::{Attr, Mode, Result, Spec, role};

use super::{Gradient, Graph, Recipe, Source, Value};
use crate::op::{Config, Prepared, by_role};

struct Backward {
    /// Its inputs are every forward value under the same index, and then the heads.
    graph: Graph,
    mode: Mode,
    /// The parts of each forward value's gradient that have arrived, summed.
    totals: Vec<Option<Value>>,
}

impl Backward {
    fn call(
        &mut self,
        role: &str,
        attrs: Vec<Attr>,
        inputs: Vec<Value>,
        output: Spec,
    ) -> Result<Value> {
        let config = Config::new(by_role(role)?, attrs, Some(inputs.len()))?;
        let op = Prepared::new(config, self.mode, self.graph.specs_of(&inputs), &[Some(output)])?;
        Ok(self.graph.push(op, inputs)[0])
    }

    /// Summing at once lets the parts be freed early.
    fn add(&mut self, value: Value, part: Value) -> Result<()> {
        self.totals[value] = Some(match self.totals[value] {
            Some(total) => self.call(
                role::SUM,
                Vec::new(),
                vec![total, part],
                self.graph.specs[value].clone(),
            )?,
            None => part,
        });
        Ok(())
    }

    fn total_or_zeros(&mut self, value: Value) -> Result<Value> {
        if let Some(total) = self.totals[value] {
            return Ok(total);
        }
        let spec = self.graph.specs[value].clone();
        self.call(role::FILL, crate::eager::fill_attrs(&spec, 0.0), Vec::new(), spec)
    }
}

/// Differentiates the outputs of `forward` with respect to the `wanted` inputs, and appends the
/// values that this needs to those outputs. Its compositions must have gradients of their own.
pub(super) fn differentiate(forward: &mut Graph, wanted: &[bool], mode: Mode) -> Result<Gradient> {
    let value_count = forward.specs.len();
    let mut depends = wanted.to_vec();
    depends.resize(value_count, false);
    for node in &forward.nodes {
        let any = node.inputs.iter().any(|&value| depends[value]);
        node.outputs[..node.op.config.visible].iter().for_each(|&value| depends[value] = any);
    }

    let graph = Graph::new([forward.specs.clone(), forward.specs_of(&forward.outputs)].concat());
    let mut backward = Backward { graph, mode, totals: vec![None; value_count] };
    for (head, &value) in forward.outputs.iter().enumerate().filter(|(_, value)| depends[**value]) {
        backward.add(value, value_count + head)?;
    }
    for node in forward.nodes.iter().rev() {
        if node.outputs.iter().all(|&value| backward.totals[value].is_none()) {
            continue;
        }
        let wants =
            |(index, &value): (usize, &Value)| depends[value] && !node.op.config.mutates(index);
        let gradient =
            node.op.gradient(&node.inputs.iter().enumerate().map(wants).collect::<Vec<_>>())?;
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
    let source = |value: Value| match value.checked_sub(value_count) {
        Some(head) => Source::Head(head),
        None if value < forward.input_count => Source::Input(value),
        None => {
            forward.outputs.push(value);
            Source::Output(forward.outputs.len() - 1)
        }
    };
    let sources = graph.drop_unused_inputs().into_iter().map(source).collect();
    Ok(Gradient { recipe: Recipe::new(graph), sources, targets })
}
