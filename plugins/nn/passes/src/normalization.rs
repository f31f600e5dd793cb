//! `BatchNorm` with fixed statistics, as formulas in a typed graph.

use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::expr::Formula;
use remx_sdk::{DType, Expr, Result, Spec, axis_index};

/// A `BatchNorm` that uses its moving statistics.
pub struct FixedNorm {
    id: NodeId,
    params: spec::BatchNorm,
}

impl FixedNorm {
    /// None unless all its operands have one of the `dtypes`.
    pub fn of(graph: &Graph, id: NodeId, dtypes: &[DType]) -> Option<Self> {
        let params: spec::BatchNorm = graph[id].call_of("BatchNorm")?;
        let suits = !params.uses_batch_statistics(graph[id].is_training())
            && graph.operands(id).all(|operand| graph.has_elements_of(operand, dtypes));
        suits.then_some(Self { id, params })
    }

    fn scale(&self, gamma: Expr, variance: Expr) -> Expr {
        let deviation = (variance + self.params.eps).sqrt();
        let scale = if self.params.fix_gamma { deviation.recip() } else { gamma / deviation };
        deviation.select(scale, 0)
    }

    /// Adds a node whose outputs are the scale and the shift that stand for it, and for a bias before it.
    pub fn fold(&self, graph: &mut Graph, bias: Option<Entry>) -> NodeId {
        let inputs: Vec<Entry> = graph[self.id].inputs[1..].iter().copied().chain(bias).collect();
        let spec = Spec::new(graph.spec(inputs[0]).shape(), DType::F32);
        let node = expression(&inputs, &spec, |x| {
            let scale = self.scale(x[0], x[3]);
            vec![scale, x.get(4).map_or(-x[2], |&bias| bias - x[2]) * scale + x[1]]
        });
        graph.add(node.with_origin_of(&graph[self.id]))
    }

    fn lower(&self, graph: &mut Graph) -> Result<()> {
        let &[data, gamma, beta, mean, variance] = &graph[self.id].inputs[..] else {
            return Ok(());
        };
        let out = graph.spec(self.id);
        let axis = axis_index(self.params.axis, out.shape().len())?;
        let mut along = vec![1; out.shape().len()];
        along[axis] = out.shape()[axis];
        let channels = Spec::new(&[along[axis]], DType::F32);
        let scale = expression(&[gamma, variance], &channels, |x| vec![self.scale(x[0], x[1])]);
        let scale = graph.add(scale).into();
        let [mean, scale, beta] = [mean, scale, beta].map(|entry| graph.reshape(entry, &along));
        let node =
            expression(&[data, mean, scale, beta], &out, |x| vec![(x[0] - x[1]) * x[2] + x[3]]);
        graph.fuse([self.id], node);
        Ok(())
    }
}

fn expression(inputs: &[Entry], each: &Spec, body: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Node {
    let formula = Formula::trace(&vec![DType::F32; inputs.len()], body);
    let outputs = formula.results().iter().map(|_| each);
    Node::expression(&formula, inputs.iter().copied()).with_outputs(outputs)
}

/// Turns each [`FixedNorm`] whose statistics are not read into formulas, which fuse and suit any layout.
pub fn lower(graph: &mut Graph, dtypes: &[DType]) -> Result<()> {
    let norms = graph.find("BatchNorm");
    if norms.is_empty() {
        return Ok(());
    }
    let reads = graph.reads();
    for id in norms {
        let is_alone = graph.outputs_of(id).skip(1).all(|statistic| reads[statistic] == 0);
        if let Some(norm) = FixedNorm::of(graph, id, dtypes).filter(|_| is_alone) {
            norm.lower(graph)?;
        }
    }
    graph.tidy()
}
