//! A convolution or a dense layer, and the steps after it that one kernel can take over.

use std::cell::LazyCell;

use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, Match, Node, NodeId, Pattern};
use remx_sdk::expr::Primitive;
use remx_sdk::{Result, axis_index};

/// `activation(normalization(layer) + addend)`, in a symbol or in a typed graph.
#[derive(Clone, Copy, Debug)]
pub struct LayerChain {
    /// `Convolution` or `FullyConnected`.
    pub layer: NodeId,
    /// A `BatchNorm` along the filters. Nothing reads its statistics.
    pub normalization: Option<NodeId>,
    /// `elemwise_add`, or in a typed graph any [`ClampedSum`] of two inputs.
    pub sum: Option<NodeId>,
    /// Any node with one input.
    pub activation: Option<NodeId>,
}

/// Which of two layers gets the sum of their results.
#[derive(Clone, Copy, PartialEq)]
pub enum SharedSum {
    ToEarlier,
    ToLater,
}

impl LayerChain {
    /// The longest chains that the caller can fuse. `accepts` is asked about each layer, and again
    /// for each step that would be added.
    pub fn find(
        graph: &Graph,
        sums: SharedSum,
        accepts: impl Fn(Self) -> bool,
    ) -> Result<Vec<Self>> {
        let reads = LazyCell::new(|| graph.reads());
        let is_accepted = |_: &Graph, found: &Match| accepts(Self::of(found));
        let is_sum = |node: &Node| match node.origin {
            Some(_) => node.inputs.len() == 2 && ClampedSum::of(node).is_some(),
            None => node.op == "elemwise_add",
        };
        let pattern = Pattern::new(["Convolution", "FullyConnected"])
            .when(is_accepted)
            .maybe("BatchNorm")
            .when(|_, found| (1..3).all(|statistic| reads[found[1].output(statistic)] == 0))
            .when(|graph, found| normalizes_filters(graph, found[0], found[1]) == Some(true))
            .when(is_accepted)
            .maybe(is_sum)
            .at_any_input()
            .when(is_accepted)
            .maybe(|node: &Node| node.inputs.len() == 1)
            .when(is_accepted);
        let pattern = if sums == SharedSum::ToLater { pattern.preferring_later() } else { pattern };
        Ok(graph.matches(&pattern)?.iter().map(Self::of).collect())
    }

    fn of(found: &Match) -> Self {
        let [normalization, sum, activation] = [1, 2, 3].map(|step| found.get(step));
        Self { layer: found[0], normalization, sum, activation }
    }

    /// In the order in which they run.
    pub fn nodes(self) -> impl Iterator<Item = NodeId> {
        [Some(self.layer), self.normalization, self.sum, self.activation].into_iter().flatten()
    }

    /// The other operand of the sum.
    pub fn addend(self, graph: &Graph) -> Option<Entry> {
        let own = self.normalization.unwrap_or(self.layer);
        graph[self.sum?].inputs.iter().copied().find(|input| input.node != own)
    }
}

fn normalizes_filters(graph: &Graph, layer: NodeId, normalization: NodeId) -> Option<bool> {
    let axis = graph[normalization].call_of::<spec::BatchNorm>("BatchNorm")?.axis;
    let (rank, has_filters_last) = match graph[layer].call_of::<spec::Convolution>("Convolution") {
        Some(params) => {
            (params.window.kernel.len() + 2, spec::Layout::has_channels_last(params.layout))
        }
        None => (graph.shape(layer)?.len(), true),
    };
    Some(axis_index(axis, rank).ok()? == if has_filters_last { rank - 1 } else { 1 })
}

/// A node of a typed graph that computes `clamp(a + b)` from its two inputs, or `clamp(a)` from its
/// one. That covers every operator for a sum, ReLU and `clip`, users' included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClampedSum {
    pub limits: [f32; 2],
}

impl ClampedSum {
    pub const UNLIMITED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

    pub fn of(node: &Node) -> Option<Self> {
        let formula = node.formula().filter(|_| !node.is_barrier() && node.outputs.len() == 1)?;
        let term = |index: u32| &formula.terms()[index as usize];
        let input =
            |index| (term(index).primitive == Primitive::INPUT).then(|| term(index).operands[0]);
        let (&[mut last], mut limits) = (formula.results(), Self::UNLIMITED) else { return None };
        for (side, primitive) in [(1, Primitive::MIN), (0, Primitive::MAX)] {
            let [operand, limit, _] = term(last).operands;
            if term(last).primitive == primitive && term(limit).primitive == Primitive::CONSTANT {
                (last, limits[side]) = (operand, term(limit).constant as f32);
            }
        }
        let reads_each_once = match (term(last).operands, node.inputs.len()) {
            ([a, b, _], 2) if term(last).primitive == Primitive::ADD => input(a)? != input(b)?,
            (_, count) => count == 1 && input(last).is_some(),
        };
        (reads_each_once && limits[0] <= limits[1]).then_some(Self { limits })
    }
}
