//! The graph passes. The C functions for quantization and mixed precision call them by name.

mod calibrate;
mod fold;
mod fuse;
mod precision;
mod quantize;
mod rules;
mod settle;

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Graph, NodeId};
use remx_sdk::pass::{GraphPass, Rewrite};
use remx_sdk::prelude::*;
use serde_json::Value as Json;

use self::fuse::Goal;

const QUANTIZE: &str = "_contrib_quantize_v2";
const QUANTIZE_SHIFTED: &str = "_contrib_quantize_asym";
const REQUANTIZE: &str = "_contrib_requantize";
const DEQUANTIZE: &str = "_contrib_dequantize";
/// Starts the name of a node that stands for a float one.
const PREFIX: &str = "quantized_";

struct Pass(fn(&mut Graph, &mut Rewrite) -> Result<()>);

impl GraphPass for Pass {
    fn run(&self, rewrite: &mut Rewrite) -> Result<()> {
        let mut graph = Graph::read(rewrite)?;
        self.0(&mut graph, rewrite)?;
        graph.write(rewrite)
    }
}

register!(|offers| {
    offers.graph_pass("MKLDNN", Pass(|graph, _| fuse::run(graph, Goal::Float)));
    let for_int8 = Pass(|graph, _| fuse::run(graph, Goal::Int8).and_then(|()| fold::run(graph)));
    offers.graph_pass("MKLDNN_QUANTIZE", for_int8);
    offers.graph_pass("quantize", Pass(quantize::run));
    offers.graph_pass("set_calibration", Pass(calibrate::run));
    offers.graph_pass("insert_casts", Pass(precision::run));
    offers.graph_pass("settle_casts", Pass(settle::run));
});

/// A pass's options. Lists and tables are JSON text.
#[derive(Clone, Copy)]
struct Options<'a>(&'a [(String, String)]);

impl<'a> Options<'a> {
    fn text(self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// The first choice is the default.
    fn choice(self, key: &str, choices: &[&'a str]) -> Result<&'a str> {
        let value = self.text(key).unwrap_or(choices[0]);
        ensure!(choices.contains(&value), "{key} must be {}, not '{value}'", choices.join(" or "));
        Ok(value)
    }

    /// An absent one is empty.
    fn json<T: Default>(self, key: &str, read: fn(Json) -> serde_json::Result<T>) -> Result<T> {
        let Some(text) = self.text(key) else { return Ok(T::default()) };
        serde_json::from_str(text).and_then(read).map_err(|cause| error!("option {key}: {cause}"))
    }

    fn names(self, key: &str) -> Result<HashSet<String>> {
        self.json(key, serde_json::from_value)
    }
}

/// The names under which a monitor sees the entries of a graph.
struct OutputNames(HashMap<Entry, String>);

impl OutputNames {
    fn read(options: Options) -> Result<Self> {
        let list: Vec<((usize, usize), String)> =
            options.json("output_names", serde_json::from_value)?;
        Ok(Self(list.into_iter().map(|((node, i), name)| (NodeId(node).output(i), name)).collect()))
    }

    fn of(&self, graph: &Graph, entry: Entry) -> String {
        let node = &graph[entry.node];
        let suffix = if node.is_variable() { "" } else { "_output" };
        self.0.get(&entry).cloned().unwrap_or_else(|| format!("{}{suffix}", node.name))
    }
}
