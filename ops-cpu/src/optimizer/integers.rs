//! Turns the quantization plugin's products into layers, each with the formula that scales its sums.

use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, Match, Node, NodeId, Pattern};
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Expr, Result, Spec};

use super::is_f32;
use super::layers::FusedLayer;
use crate::convolution::bytes::EXACT_DEPTH;

const CONVOLUTION: &str = "_int8_convolution";
const DENSE: &str = "_int8_batch_dot";
const BYTES: &[DType] = &[DType::I8, DType::U8];

/// A grouped convolution that is not depthwise becomes a layer of floats, in which its sums are exact.
fn layer(graph: &Graph, id: NodeId) -> Option<FusedLayer> {
    let (node, &[data, weight]) = (&graph[id], &graph[id].inputs[..]) else { return None };
    if !(graph.has_elements_of(data, BYTES) && graph.has_elements_of(weight, &[DType::I8]))
        || graph.spec(id).size() == 0
    {
        return None;
    }
    let (data, weight) = (graph.shape(data)?, graph.shape(weight)?);
    let Some(params) = node.call_of::<spec::Convolution>(CONVOLUTION) else {
        node.call_of::<()>(DENSE).filter(|()| data[0] == 1)?;
        return Some(FusedLayer::new(None, true, false));
    };
    let groups = params.num_group as usize;
    let is_exact = is_f32(graph, id) && weight[1..].iter().product::<usize>() <= EXACT_DEPTH;
    (FusedLayer::can_convolve(&params, &data) && (groups == 1 || is_exact))
        .then(|| FusedLayer::new(Some(params), groups == 1 || weight[..2] == [groups, 1], false))
}

/// Converts `entry` and broadcasts it to `shape`.
fn as_floats(graph: &mut Graph, entry: Entry, shape: &[usize]) -> Entry {
    let (own, floats) = (graph.spec(entry), Spec::new(shape, DType::F32));
    if own == floats {
        return entry;
    }
    let formula = Formula::trace(&[own.dtype()], |x| vec![x[0]]);
    graph.add(Node::expression(&formula, [entry]).with_outputs([floats])).into()
}

/// The axis of a product's filters, in the shape of the last node.
fn filter_axis(graph: &Graph, found: &Match) -> usize {
    if graph[found[0]].op == DENSE { graph.spec(found.last()).shape().len() - 1 } else { 1 }
}

/// Whether the last node is a view of a dense layer's sums that keeps their rows.
fn keeps_rows(graph: &Graph, found: &Match) -> bool {
    let [sums, view] = [found[0], found.last()].map(|id| graph.spec(id));
    graph[found[0]].op == DENSE
        && is_f32(graph, found[0])
        && is_f32(graph, found.last())
        && sums.shape().last() == view.shape().last()
}

/// Whether the last node requantizes the sums of an integer layer.
fn is_requantization(graph: &Graph, found: &Match) -> bool {
    let (id, inputs) = (found.last(), &graph[found.last()].inputs);
    let Some(formula) = graph.f32_formula(id) else { return false };
    let out = graph.spec(id);
    let is_per_filter = |&entry: &Entry| {
        let (own, back) = (graph.spec(entry), out.shape().len() - filter_axis(graph, found));
        let filters = own.shape().len().checked_sub(back).map_or(1, |axis| own.shape()[axis]);
        is_f32(graph, entry) && own.size() == filters
    };
    let is_number = |&entry: &Entry| is_f32(graph, entry) && graph.spec(entry).size() == 1;
    let has_fitting_addend = match inputs.get(5..) {
        Some([]) => true,
        Some(&[addend, by]) => {
            graph.has_elements_of(addend, BYTES)
                && graph.shape(addend) == graph.shape(id)
                && is_number(&by)
        }
        _ => false,
    };
    let suits = has_fitting_addend
        && layer(graph, found[0]).is_some_and(|layer| layer.is_integer)
        && is_f32(graph, found[0])
        && graph.shape(inputs[0]) == graph.shape(id)
        && inputs[1..3].iter().all(is_per_filter)
        && inputs[3..5].iter().all(is_number)
        && [DType::I8, DType::U8, DType::F32].contains(&out.dtype());
    let body = |x: &[Expr]| vec![spec::integer::requantize(x, out.dtype())];
    suits && *formula == Formula::trace(&vec![DType::F32; inputs.len()], body)
}

pub fn make_layers(graph: &mut Graph) -> Result<()> {
    let is_view = |node: &Node| node.traits().has(Traits::SAME_BYTES) && node.outputs.len() == 1;
    let pattern = Pattern::new([CONVOLUTION, DENSE])
        .maybe(is_view)
        .when(keeps_rows)
        .maybe(is_view)
        .when(keeps_rows)
        .maybe(|node: &Node| node.outputs.len() == 1)
        .when(is_requantization);
    for found in graph.matches(&pattern)? {
        let Some(mut layer) = layer(graph, found[0]) else { continue };
        let mut inputs = graph[found[0]].inputs.clone();
        for input in inputs.iter_mut().filter(|_| !layer.is_integer) {
            *input = as_floats(graph, *input, graph.spec(*input).shape());
        }
        if let Some(requantization) = found.get(3) {
            let filters = graph.spec(requantization).shape()[filter_axis(graph, &found)];
            let operands = graph[requantization].inputs.clone();
            for &entry in &operands[1..3] {
                let flat = graph.reshape(entry, &[graph.spec(entry).size()]);
                inputs.push(as_floats(graph, flat, &[filters]));
            }
            inputs.extend(operands[3..5].iter().chain(operands[5..].iter().rev()));
            (layer.scale, layer.addend) = (true, operands.len() > 5);
        }
        graph.fuse(found.nodes(), layer.node().with_inputs(inputs));
    }
    graph.tidy()
}
