//! Lets convolutions and dense layers take the nodes after them as an epilogue.

use remx_nn_passes::normalization::FixedNorm;
use remx_nn_passes::{ClampedSum, LayerChain, SharedSum};
use remx_nn_spec::{self as spec, Window};
use remx_passes::{Graph, Node, NodeId};
use remx_sdk::{DType, Params, Result};

use super::f32_call;
use crate::kernels::convolution::of_images;

/// A dense layer with fewer rows only waits for its weights, which packing would double.
const LEAST_ROWS: usize = 5;

/// For floats and then for int8: the dense layer and the convolution.
const OPERATORS: [[&str; 2]; 2] = [
    ["_cpu_fully_connected", "_cpu_convolution"],
    ["_cpu_int8_fully_connected", "_cpu_int8_convolution"],
];

/// A call of one of the [`OPERATORS`]. Its inputs are the data, the weight, and those of `scale`,
/// `shift` and `addend` that it has. For int8, `scale` is four inputs (a bias, a factor and two limits)
/// and `addend` is two (a factor and the addend).
#[derive(Params)]
pub struct FusedLayer {
    /// The window and the groups. None for a dense layer.
    #[param(skip)]
    pub convolution: Option<(Window, usize)>,
    #[param(skip)]
    pub is_integer: bool,
    pub scale: bool,
    #[param(default = false)]
    pub shift: bool,
    pub addend: bool,
    #[param(default = "-inf")]
    pub low: f32,
    #[param(default = "inf")]
    pub high: f32,
}

#[derive(Params)]
struct FusedConvolution {
    #[param(flatten)]
    layer: FusedLayer,
    #[param(flatten)]
    window: Window,
    groups: usize,
}

impl FusedLayer {
    pub fn new(convolution: Option<spec::Convolution>, is_integer: bool, shift: bool) -> Self {
        let convolution = convolution.map(|params| (params.window, params.num_group as usize));
        let [low, high] = ClampedSum::UNLIMITED;
        Self { convolution, is_integer, scale: false, shift, addend: false, low, high }
    }

    pub fn of(node: &Node) -> Option<Self> {
        let kind = OPERATORS.as_flattened().iter().position(|op| *op == node.op)?;
        let is_integer = kind >= 2;
        if kind % 2 == 0 {
            return Some(Self { is_integer, ..node.params().ok()? });
        }
        let FusedConvolution { layer, window, groups } = node.params().ok()?;
        Some(Self { convolution: Some((window, groups)), is_integer, ..layer })
    }

    /// It has no inputs yet.
    pub fn node(&self) -> Node {
        let op = OPERATORS[usize::from(self.is_integer)][usize::from(self.convolution.is_some())];
        let mut node =
            Node::new(op, "").with_attr("scale", self.scale).with_attr("addend", self.addend);
        if !self.is_integer {
            node = node
                .with_attr("shift", self.shift)
                .with_attr("low", self.low)
                .with_attr("high", self.high);
        }
        let Some((window, groups)) = &self.convolution else { return node };
        node.with_attr("kernel", &window.kernel)
            .with_attr("stride", &window.stride)
            .with_attr("dilate", &window.dilate)
            .with_attr("pad", &window.pad)
            .with_attr("groups", groups)
    }

    /// Whether the layers can do this convolution of images of this shape.
    pub fn can_convolve(params: &spec::Convolution, data: &[usize]) -> bool {
        let geometry = params.geometry(data).ok().filter(|_| data.len() <= 4);
        geometry.and_then(of_images).is_some()
    }

    /// For a `Convolution` or `FullyConnected` alone.
    fn plain(graph: &Graph, id: NodeId) -> Option<Self> {
        let node = &graph[id];
        let Some(params) = f32_call::<spec::Convolution>(graph, id, "Convolution") else {
            return Self::dense(graph, id);
        };
        Self::can_convolve(&params, graph.spec(node.inputs[0]).shape())
            .then(|| Self::new(Some(params), false, node.inputs.len() == 3))
    }

    /// For a `FullyConnected` alone.
    pub fn dense(graph: &Graph, id: NodeId) -> Option<Self> {
        let params: spec::FullyConnected = f32_call(graph, id, "FullyConnected")?;
        let bias = graph[id].inputs.get(2);
        let suits = graph.spec(id).size() / params.num_hidden >= LEAST_ROWS
            && bias.is_none_or(|&bias| graph.spec(bias).shape().len() == 1);
        suits.then(|| Self::new(None, false, bias.is_some()))
    }
}

/// The limits of the chain's result, if an epilogue can do all steps after the layer.
fn epilogue_limits(graph: &Graph, chain: LayerChain) -> Option<[f32; 2]> {
    if let Some(id) = chain.normalization {
        FixedNorm::of(graph, id, &[DType::F32])?;
    }
    let (mut limits, out) = (ClampedSum::UNLIMITED, graph.spec(chain.layer));
    for id in chain.sum.into_iter().chain(chain.activation) {
        let fits =
            limits == ClampedSum::UNLIMITED && graph.operands(id).all(|v| graph.spec(v) == out);
        limits = ClampedSum::of(&graph[id]).filter(|_| fits)?.limits;
    }
    Some(limits)
}

pub fn fuse_epilogues(graph: &mut Graph) -> Result<()> {
    let accepts = |chain: LayerChain| match chain.nodes().count() {
        1 => FusedLayer::plain(graph, chain.layer).is_some(),
        _ => epilogue_limits(graph, chain).is_some(),
    };
    // The later layer of two is fused, so that neither has to wait for the other.
    for chain in LayerChain::find(graph, SharedSum::ToLater, accepts)? {
        let fused = FusedLayer::plain(graph, chain.layer).zip(epilogue_limits(graph, chain));
        let Some((mut layer, limits)) = fused else { continue };
        // In training the weights change at each step, so a dense layer alone would gain nothing.
        let is_alone = layer.convolution.is_none() && chain.nodes().count() == 1;
        if is_alone && graph[chain.layer].is_training() {
            continue;
        }
        let mut inputs = graph[chain.layer].inputs.clone();
        if let Some(norm) =
            chain.normalization.and_then(|id| FixedNorm::of(graph, id, &[DType::F32]))
        {
            let folded = norm.fold(graph, inputs.get(2).copied());
            inputs.splice(2.., graph.outputs_of(folded));
            (layer.scale, layer.shift) = (true, true);
        }
        inputs.extend(chain.addend(graph));
        (layer.addend, [layer.low, layer.high]) = (chain.sum.is_some(), limits);
        graph.fuse(chain.nodes(), layer.node().with_inputs(inputs));
    }
    graph.tidy()
}
