//! Lets the convolutions and dense layers of a prediction absorb the nodes that follow them.

use remx_fusion::normalization::Normalization;
use remx_nn_spec as spec;
use remx_sdk::expr::{Formula, Primitive};
use remx_sdk::optimizer::{Attr, Mode};

use super::graph::{Graph, Node, Op, Value, attr};
use crate::kernels::convolution::Case;
use crate::layers::Finish;

/// A dense layer with fewer rows only waits for its weights, which packing would double.
const LEAST_ROWS: usize = 5;

/// Its inputs are the data, the weight, and those of `scale`, `shift` and `addend` that it has.
pub struct Layer {
    /// None for a dense layer.
    pub convolution: Option<spec::Convolution>,
    /// Then `scale` stands for a bias, a factor and two limits, and the addend has a factor before it.
    pub is_integer: bool,
    pub scale: bool,
    pub shift: bool,
    pub addend: bool,
    pub limits: [f32; 2],
}

impl Layer {
    pub fn new(convolution: Option<spec::Convolution>, is_integer: bool, shift: bool) -> Self {
        let limits = Finish::NOTHING.limits;
        Self { convolution, is_integer, scale: false, shift, addend: false, limits }
    }

    /// Whether the layers can do this convolution of images of this shape.
    pub fn can_convolve(params: &spec::Convolution, data: &[usize]) -> bool {
        let geometry = params.geometry(data).ok().filter(|_| data.len() <= 4);
        geometry.and_then(|geometry| Case::from_geometry(geometry, false, false)).is_some()
    }

    fn of(graph: &Graph, node: &Node) -> Option<Self> {
        // In training the weights change at each step, and the gradient needs every result.
        if graph.origin(node).mode.has(Mode::TRAINING) {
            return None;
        }
        let convolution = graph.params::<spec::Convolution>(node, "Convolution");
        let suits = if let Some(params) = &convolution {
            Self::can_convolve(params, graph.shape(node.inputs[0]))
        } else {
            let params: spec::FullyConnected = graph.params(node, "FullyConnected")?;
            graph.specs[node.outputs[0]].size() / params.num_hidden >= LEAST_ROWS
                && node.inputs.get(2).is_none_or(|&bias| graph.shape(bias).len() == 1)
        };
        suits.then(|| Self::new(convolution, false, node.inputs.len() == 3))
    }

    fn is_limited(&self) -> bool {
        self.limits != Finish::NOTHING.limits
    }
}

impl remx_fusion::graph::Layer for Layer {
    fn call(&self) -> (&'static str, Vec<Attr>) {
        let mut attrs = vec![attr("scale", self.scale), attr("addend", self.addend)];
        let [dense, convolution] = if self.is_integer {
            ["_cpu_int8_fully_connected", "_cpu_int8_convolution"]
        } else {
            let [low, high] = self.limits;
            attrs.extend([attr("shift", self.shift), attr("low", low), attr("high", high)]);
            ["_cpu_fully_connected", "_cpu_convolution"]
        };
        let Some(spec::Convolution { window, num_group, .. }) = &self.convolution else {
            return (dense, attrs);
        };
        attrs.extend([
            attr("kernel", &window.kernel),
            attr("stride", &window.stride),
            attr("dilate", &window.dilate),
            attr("pad", &window.pad),
            attr("groups", num_group),
        ]);
        (convolution, attrs)
    }
}

/// A formula of the form `clamp(a + b)` or `clamp(a)`: its inputs and its limits.
fn as_clamped_sum(formula: &Formula) -> Option<(Vec<usize>, [f32; 2])> {
    let term = |index: u32| &formula.terms()[index as usize];
    let input = |index| {
        (term(index).primitive == Primitive::INPUT).then_some(term(index).operands[0] as usize)
    };
    let (&[mut last], mut limits) = (formula.results(), Finish::NOTHING.limits) else {
        return None;
    };
    for (side, primitive) in [(1, Primitive::MIN), (0, Primitive::MAX)] {
        let [operand, limit, _] = term(last).operands;
        if term(last).primitive == primitive && term(limit).primitive == Primitive::CONSTANT {
            (last, limits[side]) = (operand, term(limit).constant as f32);
        }
    }
    let inputs = match term(last).operands {
        [a, b, _] if term(last).primitive == Primitive::ADD => vec![input(a)?, input(b)?],
        _ => vec![input(last)?],
    };
    (limits[0] <= limits[1]).then_some((inputs, limits))
}

struct Absorption {
    reads: Vec<usize>,
    /// A layer that absorbs a node leaves its old place empty.
    nodes: Vec<Option<Node>>,
    /// For each result of a layer, that layer's place.
    makers: Vec<Option<usize>>,
    /// No layer before this place may move.
    barrier: usize,
}

impl Absorption {
    /// The layer that makes `value` for one reader, and its place.
    fn layer(&self, value: Value) -> Option<(usize, &Layer)> {
        let place = self.makers[value].filter(|&place| place >= self.barrier)?;
        match &self.nodes[place].as_ref()?.op {
            Op::Layer(layer) if self.reads[value] == 1 && !layer.is_integer => Some((place, layer)),
            _ => None,
        }
    }

    /// The layer at `place`, changed to stand for `follower` too.
    fn take(
        &mut self,
        place: usize,
        follower: &Node,
        change: impl FnOnce(&mut Layer, &mut Vec<Value>),
    ) -> Option<Node> {
        let mut node = self.nodes[place].take()?;
        if let Op::Layer(layer) = &mut node.op {
            change(layer, &mut node.inputs);
        }
        Some(Node { outputs: vec![follower.outputs[0]], ..node })
    }

    fn absorb(&mut self, graph: &mut Graph, node: &Node) -> Option<Node> {
        match &node.op {
            Op::Normalization(normalization) => {
                let (place, layer) = self.layer(node.inputs[0])?;
                let last = graph.shape(node.inputs[0]).len() - 1;
                let filters = if layer.convolution.is_some() { 1 } else { last };
                if normalization.axis != filters
                    || layer.scale
                    || layer.addend
                    || layer.is_limited()
                {
                    return None;
                }
                let bias = self.nodes[place].as_ref()?.inputs.get(2).copied();
                let folded = normalization.fold(graph, node, bias);
                let factors = folded.outputs.clone();
                self.nodes.push(Some(folded));
                self.take(place, node, |layer, inputs| {
                    (layer.scale, layer.shift) = (true, true);
                    inputs.splice(2.., factors);
                })
            }
            Op::Formula { formula, .. } => {
                let (operands, limits) = as_clamped_sum(formula)?;
                let mut operands: Vec<Value> = operands.iter().map(|&i| node.inputs[i]).collect();
                let out = &graph.specs[node.outputs[0]];
                if operands.len() < node.inputs.len()
                    || operands.iter().any(|&v| graph.specs[v] != *out)
                {
                    return None;
                }
                let open = |value| {
                    let (place, layer) = self.layer(value)?;
                    (!(layer.is_limited() || layer.addend && node.inputs.len() > 1))
                        .then_some(place)
                };
                operands.sort_by_key(|&value| open(value));
                let place =
                    open(operands.pop()?).filter(|_| node.inputs.len() == operands.len() + 1)?;
                self.take(place, node, |layer, inputs| {
                    (layer.addend, layer.limits) = (layer.addend || !operands.is_empty(), limits);
                    inputs.extend(operands);
                })
            }
            _ => None,
        }
    }
}

pub fn absorb_followers(graph: &mut Graph) {
    let makers = vec![None; graph.specs.len()];
    let mut pass = Absorption { reads: graph.read_counts(), nodes: Vec::new(), makers, barrier: 0 };
    for mut node in std::mem::take(&mut graph.nodes) {
        if let Some(layer) = Layer::of(graph, &node) {
            node.op = Op::Layer(layer);
        } else if let Some(normalization) = Normalization::of(graph, &node, &pass.reads) {
            node.op = Op::Normalization(normalization);
        }
        let node = pass.absorb(graph, &node).unwrap_or(node);
        if matches!(node.op, Op::Layer(_)) {
            pass.makers[node.outputs[0]] = Some(pass.nodes.len());
        } else if graph.is_barrier(&node) {
            pass.barrier = pass.nodes.len();
        }
        pass.nodes.push(Some(node));
    }
    graph.nodes = pass.nodes.into_iter().flatten().collect();
}
