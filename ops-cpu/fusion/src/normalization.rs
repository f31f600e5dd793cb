//! `BatchNorm` with fixed statistics, as formulas.

use remx_nn_spec as spec;
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Mode;
use remx_sdk::{DType, Expr, axis_index};

use crate::graph::{Graph, Layer, Node, Op, Value};

#[derive(Clone, Copy)]
pub struct Normalization {
    pub axis: usize,
    eps: f64,
    fix_gamma: bool,
}

impl Normalization {
    pub fn of<L: Layer>(graph: &Graph<L>, node: &Node<L>, reads: &[usize]) -> Option<Self> {
        let params: spec::BatchNorm = graph.params(node, "BatchNorm")?;
        let is_fixed = !params.uses_batch_statistics(graph.origin(node).mode.has(Mode::TRAINING));
        let axis = axis_index(params.axis, graph.shape(node.inputs[0]).len()).ok()?;
        let is_alone = node.outputs[1..].iter().all(|&value| reads[value] == 0);
        (is_fixed && is_alone).then_some(Self {
            axis,
            eps: params.eps,
            fix_gamma: params.fix_gamma,
        })
    }

    fn scale(self, gamma: Expr, variance: Expr) -> Expr {
        let deviation = (variance + self.eps).sqrt();
        deviation.select(if self.fix_gamma { deviation.recip() } else { gamma / deviation }, 0)
    }

    /// A node for the scale and the shift that stand for `node`, and for a bias before it.
    pub fn fold<L: Layer>(
        self,
        graph: &mut Graph<L>,
        node: &Node<L>,
        bias: Option<Value>,
    ) -> Node<L> {
        let inputs: Vec<Value> = node.inputs[1..].iter().copied().chain(bias).collect();
        let formula = Formula::trace(&vec![DType::F32; inputs.len()], |x| {
            let scale = self.scale(x[0], x[3]);
            vec![scale, x.get(4).map_or(-x[2], |&bias| bias - x[2]) * scale + x[1]]
        });
        let shape = graph.shape(inputs[0]).to_vec();
        let outputs = [(); 2].map(|()| graph.add_value(&shape, DType::F32)).to_vec();
        Node::new(node.origin, Op::Formula { formula, is_origin: false }, inputs, outputs)
    }
}

/// Turns those that no layer has absorbed into formulas, which fuse and suit any layout.
pub fn lower<L: Layer>(graph: &mut Graph<L>) {
    for node in std::mem::take(&mut graph.nodes) {
        let Op::Normalization(normalization) = node.op else {
            graph.nodes.push(node);
            continue;
        };
        let &[data, gamma, beta, mean, variance] = &node.inputs[..] else { unreachable!() };
        let mut along = graph.shape(data).to_vec();
        (0..along.len())
            .filter(|&axis| axis != normalization.axis)
            .for_each(|axis| along[axis] = 1);
        let push =
            |graph: &mut Graph<L>, inputs: Vec<_>, output, body: &dyn Fn(&[Expr]) -> Expr| {
                let formula = Formula::trace(&vec![DType::F32; inputs.len()], |x| vec![body(x)]);
                let op = Op::Formula { formula, is_origin: false };
                graph.nodes.push(Node::new(node.origin, op, inputs, vec![output]));
            };
        let scale = graph.add_value(&[along[normalization.axis]], DType::F32);
        push(graph, vec![gamma, variance], scale, &|x| normalization.scale(x[0], x[1]));
        let [mean, scale, beta] =
            [mean, scale, beta].map(|v| graph.reshape(node.origin, v, &along));
        push(graph, vec![data, mean, scale, beta], node.outputs[0], &|x| {
            (x[0] - x[1]) * x[2] + x[3]
        });
    }
}
