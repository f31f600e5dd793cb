//! Lets a layer or a norm take the formula that reads its results as an epilogue.
//!
//! A pattern cannot match it, because the results may have later readers too, such as a gradient.

use std::collections::HashMap;

use remx_passes::{Entry, Graph, Node, NodeId};
use remx_sdk::expr::{Formula, Primitive};
use remx_sdk::{DType, Expr, Result};

use super::layers::FusedLayer;
use super::{batch_norm, is_f32};
use crate::formula_epilogue::steps;
use crate::operators::FormulaParams;

/// The node in a form that can be given a formula. Its first output has the channels last.
fn host(graph: &Graph, id: NodeId) -> Option<Node> {
    let node = &graph[id];
    let host = match node.op.as_str() {
        "_cpu_convolution" | "_cpu_deconvolution" | "_cpu_fully_connected" | "_cpu_group_norm" => {
            node.clone()
        }
        "FullyConnected" => FusedLayer::dense(graph, id)?.node().with_inputs(node.inputs.clone()),
        _ => batch_norm::fused(graph, id)?,
    };
    let suits =
        host.params::<FormulaParams>().ok()?.formula.is_none() && graph.spec(id).shape().len() >= 2;
    suits.then(|| Node { outputs: node.outputs.clone(), ..host })
}

/// The formula with `first` as its first input, and the others that it reads.
fn reordered(formula: &Formula, inputs: &[Entry], first: Entry) -> Option<(Formula, Vec<Entry>)> {
    let read = formula.terms().iter().filter(|term| term.primitive == Primitive::INPUT);
    let mut order: Vec<Entry> = read.map(|term| inputs[term.operands[0] as usize]).collect();
    order.sort_by_key(|&input| (input != first, input));
    order.dedup();
    (order.first() == Some(&first)).then_some(())?;
    let formula = Formula::trace(&vec![DType::F32; order.len()], |given| {
        let find = |input: &Entry| order.iter().position(|other| other == input);
        let operand = |input| find(input).map_or_else(|| Expr::from(0), |index| given[index]);
        formula.apply(&inputs.iter().map(operand).collect::<Vec<_>>())
    });
    (formula.input_count() == order.len()).then(|| (formula, order.split_off(1)))
}

/// The formulas must have been fused.
pub fn fuse_epilogues(graph: &mut Graph) -> Result<()> {
    let (reads, readers) = (graph.reads(), graph.readers());
    let (mut barrier, mut moved, mut fusions) = (NodeId(0), HashMap::new(), Vec::new());
    for id in graph.ids() {
        if graph[id].is_barrier() {
            barrier = id;
        }
        // The fused node runs in the formula's place, so nothing before that may read the layer.
        let mut layers = graph[id].inputs.clone();
        layers.retain(|it| it.output == 0 && it.node > barrier && readers[it.node.0][0] == id);
        layers.sort();
        let fused = layers.into_iter().rev().find_map(|layer| {
            let (host, formula) = (host(graph, layer.node)?, graph.f32_formula(id)?);
            let (formula, operands) = reordered(&formula, &graph[id].inputs, layer)?;
            let shape =
                graph.shape(layer).filter(|shape| graph.shape(id).as_ref() == Some(shape))?;
            let fits = |&operand: &Entry| {
                operand.node != layer.node && steps(graph.spec(operand).shape(), &shape).is_some()
            };
            (graph.operands(id).all(|it| is_f32(graph, it)) && operands.iter().all(fits))
                .then_some((layer, host, formula, operands))
        });
        let Some((layer, mut node, formula, operands)) = fused else { continue };
        let keeps = reads[layer] > graph[id].inputs.iter().filter(|&&it| it == layer).count();
        let (own, replaces) = (node.outputs.len(), usize::from(!keeps));
        node.inputs.extend(operands);
        node.outputs.extend(graph[id].outputs[replaces..].iter().cloned());
        moved.extend(graph.outputs_of(layer.node).zip((0..).map(|output| id.output(output))));
        moved.extend(graph.outputs_of(id).skip(replaces).zip((own..).map(|it| id.output(it))));
        let node = node.with_attr("formula", &formula).with_attr("keeps_output", keeps);
        fusions.push(([layer.node, id], node));
    }
    for (members, node) in fusions {
        graph.fuse(members, node);
    }
    graph.reroute(|entry| moved.get(&entry).copied().unwrap_or(entry));
    graph.tidy()
}
