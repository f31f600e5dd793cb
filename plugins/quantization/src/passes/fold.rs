//! After calibration: lets each operator write its final type itself.

use std::collections::{HashMap, HashSet};

use remx_passes::{Graph, Node, NodeId};
use remx_sdk::{DType, Result};

use super::calibrate::{calibration, set_calibration};
use super::{DEQUANTIZE, QUANTIZE, REQUANTIZE};
use crate::fused::{Chain, attr};

const CONVOLUTION: &str = "_sg_mkldnn_conv";
const DENSE: &str = "_sg_mkldnn_fully_connected";
const ADD: &str = "_contrib_quantized_elemwise_add";
const CONCAT: &str = "_contrib_quantized_concat";
const POOLING: &str = "_contrib_quantized_pooling";
const WITH_FLOAT_OUTPUT: [&str; 4] = [
    DENSE,
    "_sg_mkldnn_selfatt_qk",
    "_sg_mkldnn_selfatt_valatt",
    "_contrib_quantized_elemwise_mul",
];

pub fn run(graph: &mut Graph) -> Result<()> {
    let readers = sole_readers(graph);
    let mut replacements = HashMap::new();
    // Whether each node, or what replaces it, gives uint8.
    let mut is_unsigned = vec![false; readers.len()];
    for id in graph.ids() {
        if replacements.contains_key(&id.into()) {
            continue;
        }
        is_unsigned[id.0] = gives_uint8(&graph[id], &is_unsigned)?;
        let reader = |id: NodeId, op: &str| readers[id.0].filter(|&reader| graph[reader].op == op);
        let Some(requantize) = reader(id, REQUANTIZE) else { continue };
        let Some(range) = calibration(&graph[requantize]) else { continue };
        let (node, dequantize) = (&graph[id], reader(requantize, DEQUANTIZE));
        let can_be_float = WITH_FLOAT_OUTPUT.contains(&node.op.as_str());

        if let Some(dequantize) = dequantize.filter(|_| can_be_float) {
            graph[id].attrs.insert("enable_float_output".into(), "True".into());
            graph[id].outputs.truncate(1);
            replacements.insert(dequantize.into(), id.into());
            continue;
        }
        let range = match node.op.as_str() {
            CONVOLUTION => convolution_range(node, range, &is_unsigned)?,
            op => (can_be_float || op == ADD).then_some(range),
        };
        if let Some(range) = range {
            set_calibration(&mut graph[id], range);
            is_unsigned[requantize.0] = is_unsigned[id.0];
            replacements.extend((0..3).map(|index| (requantize.output(index), id.output(index))));
        }
    }
    graph.reroute(|entry| replacements.get(&entry).copied().unwrap_or(entry));
    graph.tidy()?;
    align_joined_ranges(graph);
    Ok(())
}

/// For each node, the one node that reads it, if no other does and it gives no result.
fn sole_readers(graph: &Graph) -> Vec<Option<NodeId>> {
    let sole = |all: Vec<NodeId>| all.first().copied().filter(|one| all.iter().all(|id| id == one));
    let mut readers: Vec<_> = graph.readers().into_iter().map(sole).collect();
    graph.outputs.iter().for_each(|result| readers[result.node.0] = None);
    readers
}

fn chain(node: &Node) -> Result<Chain> {
    let layer = if node.op == CONVOLUTION { "Convolution" } else { "FullyConnected" };
    Chain::read(&node.subgraphs[0], layer)
}

/// An operator that gives int32 is taken as calibrated.
fn gives_uint8(node: &Node, is_unsigned: &[bool]) -> Result<bool> {
    let all_are = |count: usize| node.inputs[..count].iter().all(|input| is_unsigned[input.node.0]);
    Ok(match node.op.as_str() {
        QUANTIZE | REQUANTIZE => match node.attr("out_type") {
            Some("auto") => calibration(node).is_some_and(|(min, _)| min >= 0.0),
            out_type => out_type == Some("uint8"),
        },
        CONVOLUTION | DENSE => chain(node)?.byte_type() == DType::U8,
        ADD | CONCAT => all_are(node.inputs.len() / 3),
        POOLING | "_contrib_quantized_act" | "_contrib_quantized_flatten" => all_are(1),
        _ => false,
    })
}

/// The range in which MXNet, too, gets a calibrated convolution right (`mkldnn_conv.cc`), if any.
fn convolution_range(
    node: &Node,
    (min, max): (f32, f32),
    is_unsigned: &[bool],
) -> Result<Option<(f32, f32)>> {
    let chain = chain(node)?;
    // It scales the weights of a group's filters alike, and their sums each by its own.
    let groups = attr::<u32>(&chain.layer, "num_group").filter(|&groups| groups > 1);
    if groups.is_some() && groups != attr(&chain.layer, "num_filter") {
        return Ok(None);
    }
    // It saturates the result to the type of what is added.
    let addend = chain.has_sum.then(|| node.inputs[chain.inputs().len() - 1]);
    Ok(match (addend.map(|addend| is_unsigned[addend.node.0]), chain.byte_type()) {
        (Some(true), DType::I8) => None,
        (Some(false), DType::U8) => Some((min, 2.0 * max)),
        _ => Some((min, max)),
    })
}

/// Gives one range to the calibrated nodes that feed only a concatenation, so it need not round.
fn align_joined_ranges(graph: &mut Graph) {
    let readers = graph.readers();
    let mut seen = HashSet::new();
    for concat in graph.find(CONCAT).into_iter().rev() {
        if !seen.insert(concat) {
            continue;
        }
        let (mut tree, mut open, mut sources) = (HashSet::from([concat]), vec![concat], Vec::new());
        while let Some(member) = open.pop() {
            for source in graph[member].inputs.iter().map(|input| input.node) {
                if !readers[source.0].iter().all(|reader| tree.contains(reader)) {
                    continue;
                }
                if [CONCAT, POOLING].contains(&graph[source].op.as_str()) {
                    tree.insert(source);
                    open.extend(seen.insert(source).then_some(source));
                } else {
                    sources.extend(calibration(&graph[source]).map(|range| (source, range)));
                }
            }
        }
        let widen = |all: (f32, f32), own: (f32, f32)| (all.0.min(own.0), all.1.max(own.1));
        let range = sources.iter().map(|&(_, range)| range).fold((0.0, 0.0), widen);
        sources.into_iter().for_each(|(source, _)| set_calibration(&mut graph[source], range));
    }
}
