//! Symbol JSON, as MXNet 1.9.1 spells it. The host has already upgraded older spellings.

use remx_sdk::{Result, ensure, error};
use serde_json::{Value, json};

use crate::{Entry, Graph, Inferred, Node, NodeId};

const MXNET_VERSION: u32 = 10901;
/// Keeps a damaged `node_row_ptr` from asking for all memory.
const MAX_OUTPUTS: usize = 1 << 20;

/// The graphs in an operator's [`SUBGRAPHS`](remx_sdk::subgraph::SUBGRAPHS) attribute.
pub fn subgraphs(attribute: &str) -> Result<Vec<Graph>> {
    let list: Vec<Value> = serde_json::from_str(attribute)?;
    list.iter().map(read_graph).collect()
}

impl Graph {
    /// Keeps the nodes in the order of the text.
    pub fn from_json(text: &str) -> Result<Self> {
        read_graph(&serde_json::from_str(text)?)
    }

    /// Writes the nodes as they stand: see [`Graph::tidy`].
    pub fn to_json(&self) -> String {
        write_graph(self).to_string()
    }
}

fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    object[key].as_array().map(Vec::as_slice).ok_or_else(|| error!("the list '{key}' is missing"))
}

fn text(value: &Value, what: &str) -> Result<String> {
    value.as_str().map(String::from).ok_or_else(|| error!("'{what}' is {value}, not a string"))
}

fn index(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn read_graph(value: &Value) -> Result<Graph> {
    let nodes = list(value, "nodes")?;
    let mut is_changed = vec![false; nodes.len()];
    let mut read_entries = |entries: &[Value]| -> Result<Vec<Entry>> {
        let read_entry = |entry: &Value| {
            let node = index(&entry[0]).filter(|&node| node < nodes.len());
            let (node, output) = node
                .zip(index(&entry[1]).filter(|&output| output < MAX_OUTPUTS))
                .ok_or_else(|| error!("{entry} is no output of the {} nodes", nodes.len()))?;
            // The third number counts how often the variable has been changed.
            is_changed[node] |= index(&entry[2]).is_some_and(|version| version > 0);
            Ok(NodeId(node).output(output))
        };
        entries.iter().map(read_entry).collect()
    };
    let mut graph = Graph { outputs: read_entries(list(value, "heads")?)?, ..Graph::default() };
    let rows = &value["node_row_ptr"];
    for (position, source) in nodes.iter().enumerate() {
        let mut node = Node::new(text(&source["op"], "op")?, text(&source["name"], "name")?);
        node.inputs = read_entries(list(source, "inputs")?)?;
        for (key, value) in source["attrs"].as_object().into_iter().flatten() {
            node.attrs.insert(key.clone(), text(value, key)?);
        }
        for subgraph in source["subgraphs"].as_array().into_iter().flatten() {
            node.subgraphs.push(read_graph(subgraph)?);
        }
        let span = index(&rows[position + 1]).zip(index(&rows[position]));
        let count = span.map_or(0, |(end, start)| end.saturating_sub(start));
        ensure!(count <= MAX_OUTPUTS, "node '{}' cannot have {count} outputs", node.name);
        node.outputs = vec![Inferred::default(); count];
        graph.nodes.push(node);
    }
    for (node, is_changed) in graph.nodes.iter_mut().zip(is_changed) {
        node.is_state = is_changed && node.is_variable();
    }
    Ok(graph)
}

fn write_graph(graph: &Graph) -> Value {
    let write_entries = |entries: &[Entry]| -> Value {
        let version = |id: NodeId| u8::from(graph[id].is_state);
        entries
            .iter()
            .map(|entry| json!([entry.node.0, entry.output, version(entry.node)]))
            .collect()
    };
    let write_node = |node: &Node| {
        let mut object = json!({"op": node.op, "name": node.name});
        object["inputs"] = write_entries(&node.inputs);
        if !node.attrs.is_empty() {
            object["attrs"] = json!(node.attrs);
        }
        if !node.subgraphs.is_empty() {
            object["subgraphs"] = node.subgraphs.iter().map(write_graph).collect();
        }
        object
    };
    let mut object = json!({"attrs": {"mxnet_version": ["int", MXNET_VERSION]}});
    object["nodes"] = graph.nodes.iter().map(write_node).collect();
    object["arg_nodes"] = graph.variables().iter().map(|id| id.0).collect();
    object["node_row_ptr"] = row_starts(graph).into();
    object["heads"] = write_entries(&graph.outputs);
    object
}

/// The running count of outputs. A new node has at least those that are read.
fn row_starts(graph: &Graph) -> Vec<usize> {
    let mut counts: Vec<usize> = graph.nodes.iter().map(|node| node.outputs.len().max(1)).collect();
    for entry in graph.nodes.iter().flat_map(|node| &node.inputs).chain(&graph.outputs) {
        counts[entry.node.0] = counts[entry.node.0].max(entry.output + 1);
    }
    let mut starts = vec![0];
    counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
    starts
}
