//! Turns the quantization plugin's products into layers, each with the formula that scales its sums.

use remx_nn_spec as spec;
use remx_sdk::expr::Formula;
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, Expr, Spec};

use super::graph::{Graph, Node, Op, Value};
use super::layers::Layer;
use crate::layers::bytes::EXACT_DEPTH;

fn layer(graph: &Graph, node: &Node) -> Option<Layer> {
    let (&[data, weight], &[out]) = (&node.inputs[..], &node.outputs[..]) else { return None };
    let is_byte = |value: Value| [DType::I8, DType::U8].contains(&graph.specs[value].dtype());
    let suits = is_byte(data)
        && graph.specs[weight].dtype() == DType::I8
        && [data, weight, out].iter().all(|&value| graph.specs[value].size() > 0);
    if let Some(params) = graph.any_params(node, "_int8_convolution").filter(|_| suits) {
        return Layer::can_convolve(&params, graph.shape(data))
            .then(|| Layer::new(Some(params), true, false));
    }
    graph
        .any_params::<()>(node, "_int8_batch_dot")
        .filter(|_| suits && graph.shape(data)[0] == 1)?;
    Some(Layer::new(None, true, false))
}

/// Appends a node that converts `value` and broadcasts it to `shape`.
fn as_floats(graph: &mut Graph, origin: usize, value: Value, shape: &[usize]) -> Value {
    if graph.specs[value] == Spec::new(shape, DType::F32) {
        return value;
    }
    let formula = Formula::trace(&[graph.specs[value].dtype()], |x| vec![x[0]]);
    let (op, floats) =
        (Op::Formula { formula, is_origin: false }, graph.add_value(shape, DType::F32));
    graph.nodes.push(Node::new(origin, op, vec![value], vec![floats]));
    floats
}

/// Whether `node` requantizes sums that have their filters along `axis`.
fn is_requantization(graph: &Graph, node: &Node, axis: usize) -> bool {
    let Op::Formula { formula, .. } = &node.op else { return false };
    let (specs, out) = (&graph.specs, &graph.specs[node.outputs[0]]);
    let is_per_filter = |&value: &Value| {
        let (own, back) = (specs[value].shape(), out.shape().len() - axis);
        let filters = own.len().checked_sub(back).map_or(1, |axis| own[axis]);
        graph.is_plain(value) && specs[value].size() == filters
    };
    let is_number = |&value: &Value| graph.is_plain(value) && specs[value].size() == 1;
    let has_fitting_addend = match node.inputs.get(5..) {
        Some([]) => true,
        Some(&[addend, by]) => {
            [DType::I8, DType::U8].contains(&specs[addend].dtype())
                && specs[addend].shape() == out.shape()
                && is_number(&by)
        }
        _ => false,
    };
    let suits = has_fitting_addend
        && node.inputs[1..3].iter().all(is_per_filter)
        && node.inputs[3..5].iter().all(is_number)
        && specs[node.inputs[0]].shape() == out.shape()
        && [DType::I8, DType::U8, DType::F32].contains(&out.dtype());
    let body = |x: &[Expr]| vec![spec::integer::requantize(x, out.dtype())];
    suits && *formula == Formula::trace(&vec![DType::F32; node.inputs.len()], body)
}

pub fn make_layers(graph: &mut Graph) {
    let reads = graph.read_counts();
    // A layer waits here for the one reader of its sums, unless a node could change its operands.
    let may_wait = !graph.nodes.iter().any(|node| graph.is_barrier(node));
    let mut waiting: Vec<Option<Node>> = reads.iter().map(|_| None).collect();
    for mut node in std::mem::take(&mut graph.nodes) {
        let others = node.inputs.iter().skip(1);
        graph.nodes.extend(others.filter_map(|&value| waiting[value].take()));
        if let Some(&first) = node.inputs.first()
            && let Some(mut product) = waiting[first].take()
        {
            if !follow(graph, &mut product, &node) {
                graph.nodes.push(product);
            } else if reads[node.outputs[0]] == 1 && !is_requantized(&product) {
                waiting[node.outputs[0]] = Some(product);
                continue;
            } else {
                node = product;
            }
        }
        let Some(mut layer) = layer(graph, &node) else {
            graph.nodes.push(node);
            continue;
        };
        let (sums, weight) = (node.outputs[0], graph.shape(node.inputs[1]).to_vec());
        let groups = layer.convolution.as_ref().map_or(1, |params| params.num_group as usize);
        let is_exact = graph.is_plain(sums) && weight[1..].iter().product::<usize>() <= EXACT_DEPTH;
        if groups == 1 || is_exact && weight[..2] == [groups, 1] {
            node.op = Op::Layer(layer);
            if may_wait && reads[sums] == 1 && graph.is_plain(sums) {
                waiting[sums] = Some(node);
                continue;
            }
        } else if is_exact {
            for input in &mut node.inputs {
                let shape = graph.shape(*input).to_vec();
                *input = as_floats(graph, node.origin, *input, &shape);
            }
            layer.is_integer = false;
            node.op = Op::Layer(layer);
        }
        graph.nodes.push(node);
    }
    graph.nodes.extend(waiting.into_iter().flatten());
}

fn is_requantized(node: &Node) -> bool {
    matches!(&node.op, Op::Layer(layer) if layer.scale)
}

/// Changes the product to stand for `reader` too, and returns whether it could.
fn follow(graph: &mut Graph, product: &mut Node, reader: &Node) -> bool {
    let (Op::Layer(layer), &[out]) = (&mut product.op, &reader.outputs[..]) else {
        return false;
    };
    let (sums, is_dense) = (graph.shape(product.outputs[0]), layer.convolution.is_none());
    let axis = if is_dense { sums.len() - 1 } else { 1 };
    let filters = sums[axis];
    let is_view =
        matches!(reader.op, Op::Kept) && graph.origin(reader).traits.has(Traits::SAME_BYTES);
    if is_requantization(graph, reader, axis) {
        for &value in &reader.inputs[1..3] {
            let flat = graph.reshape(reader.origin, value, &[graph.specs[value].size()]);
            product.inputs.push(as_floats(graph, reader.origin, flat, &[filters]));
        }
        product.inputs.extend(reader.inputs[3..5].iter().chain(reader.inputs[5..].iter().rev()));
        (layer.scale, layer.addend) = (true, reader.inputs.len() > 5);
    } else if !(is_dense
        && is_view
        && graph.is_plain(out)
        && graph.shape(out).last() == Some(&filters))
    {
        return false;
    }
    product.outputs = vec![out];
    true
}
