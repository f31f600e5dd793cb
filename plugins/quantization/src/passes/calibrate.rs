//! Writes the ranges that were observed in the float graph into the quantized one.

use std::collections::HashMap;

use remx_passes::{Graph, Node, NodeId};
use remx_sdk::pass::Rewrite;
use remx_sdk::{Result, ensure, warn};

use super::{DEQUANTIZE, Options, OutputNames, PREFIX, QUANTIZE, QUANTIZE_SHIFTED, REQUANTIZE};
use crate::fused::attr;

const KEYS: [&str; 2] = ["min_calib_range", "max_calib_range"];

pub fn calibration(node: &Node) -> Option<(f32, f32)> {
    attr(node, KEYS[0]).zip(attr(node, KEYS[1]))
}

pub fn set_calibration(node: &mut Node, (min, max): (f32, f32)) {
    node.attrs.extend([(KEYS[0].into(), min.to_string()), (KEYS[1].into(), max.to_string())]);
}

/// If the node takes a range, the name of the float graph's value that it is the range of.
pub fn observed_name(graph: &Graph, names: &OutputNames, id: NodeId) -> Option<String> {
    let mut entry = match graph[id].op.as_str() {
        QUANTIZE | QUANTIZE_SHIFTED | REQUANTIZE => graph[id].inputs[0],
        "_contrib_quantized_batch_norm" => id.into(),
        _ => return None,
    };
    while [DEQUANTIZE, REQUANTIZE].contains(&graph[entry.node].op.as_str()) {
        entry = graph[entry.node].inputs[0];
    }
    let source = &graph[entry.node];
    let is_quantized =
        source.op.starts_with("_contrib_quantized_") || source.op.starts_with("_sg_");
    let Some(name) = source.name.strip_prefix(PREFIX).filter(|_| is_quantized) else {
        return Some(names.of(graph, entry));
    };
    // Only an LSTM has several results.
    Some(format!("{name}_{}", ["output", "state_output", "statecell_output"].get(entry.output)?))
}

pub fn run(graph: &mut Graph, rewrite: &mut Rewrite) -> Result<()> {
    let options = Options(&rewrite.options);
    let names = OutputNames::read(options)?;
    // JSON has null for a number that is not finite.
    let ranges: HashMap<String, (Option<f32>, Option<f32>)> =
        options.json("ranges", serde_json::from_value)?;
    for id in graph.ids() {
        let Some(name) = observed_name(graph, &names, id) else { continue };
        let Some(&(min, max)) = ranges.get(&name) else { continue };
        let (min, max) = min.zip(max).unwrap_or((f32::NAN, f32::NAN));
        ensure!(min <= max, "the range of {name} must be finite and in order");
        let node = &mut graph[id];
        if min < 0.0 && node.op == QUANTIZE && node.attr("out_type") == Some("uint8") {
            warn(&format!("{name} has negative numbers, which uint8 turns into 0; try 'auto'"));
        }
        set_calibration(node, (min, max));
    }
    Ok(())
}
