//! The attributes in which a library reads what has been inferred about each node.

use std::collections::BTreeMap;

use remx_passes::{Graph, Inferred};
use remx_sdk::DType;

const SHAPES: &str = "__ext_shape__";
const DTYPES: &str = "__ext_dtype__";

/// Whether there is anything to tell. Libraries test for the attributes to learn that.
pub fn is_inferred(graph: &Graph) -> bool {
    graph.nodes().iter().flat_map(|node| &node.outputs).any(|output| output.shape.is_some())
}

pub fn annotate(graph: &mut Graph) {
    for id in graph.ids() {
        let annotations = of_outputs(&graph[id].outputs);
        graph[id].attrs.extend(annotations);
    }
}

/// Such as `[[2,3],[None]]` and `[0,-1]` for two outputs, of which the second is unknown.
pub fn of_outputs(outputs: &[Inferred]) -> BTreeMap<String, String> {
    let shape = |output: &Inferred| output.shape.as_ref().map_or("[None]".into(), list);
    let dtype = |output: &Inferred| output.dtype.unwrap_or(DType::UNKNOWN).0;
    let (shapes, dtypes) = (list(outputs.iter().map(shape)), list(outputs.iter().map(dtype)));
    [(SHAPES.into(), shapes), (DTYPES.into(), dtypes)].into()
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
}
