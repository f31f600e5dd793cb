//! Writes symbol JSON in the layout of MXNet 1.9.1, so that saved files compare well.

use remx_abi::SUBGRAPHS;
use serde_json::Value;

use super::listing::ListedNode;
use super::{Listing, requirements};
use crate::base::mode;

/// As `MXGetVersion` and `mxnet_version` give it.
pub const MXNET_VERSION: u32 = 10901;

/// A list of more than ten items has each on a line of its own, `depth` levels in.
fn list(depth: usize, items: impl IntoIterator<Item: ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() <= 10 {
        return format!("[{}]", items.join(", "));
    }
    let margin = "  ".repeat(depth);
    format!("[\n{margin}  {}\n{margin}]", items.join(&format!(", \n{margin}  ")))
}

fn quoted(text: &str) -> Value {
    text.into()
}

impl Listing {
    pub fn to_json(&self) -> String {
        // An edge's third number counts the nodes that have mutated its variable so far.
        let mut versions = vec![0; self.nodes.len()];
        let mut write_node = |node: &ListedNode| {
            let edge = |(index, &(source, output)): (usize, &(usize, usize))| {
                let is_mutated = node.config.as_ref().is_some_and(|config| config.mutates(index));
                versions[source] += usize::from(is_mutated && self.nodes[source].config.is_none());
                list(0, [source, output, versions[source]])
            };
            let op = node.config.as_ref().map_or("null", |config| config.name());
            let mut fields = vec![
                format!(r#""op": {}"#, quoted(op)),
                format!(r#""name": {}"#, quoted(&node.name)),
            ];
            let attrs: Vec<String> = node
                .attrs
                .iter()
                .filter(|(key, _)| *key != SUBGRAPHS)
                .map(|(key, value)| format!("{}: {}", quoted(key), quoted(value)))
                .collect();
            match &attrs[..] {
                [] => {}
                [only] => fields.push(format!(r#""attrs": {{{only}}}"#)),
                _ => fields.push(format!(
                    "\"attrs\": {{\n        {}\n      }}",
                    attrs.join(", \n        ")
                )),
            }
            fields.push(format!(
                r#""inputs": {}"#,
                list(3, node.inputs.iter().enumerate().map(edge))
            ));
            if !node.earlier.is_empty() {
                let nodes = node.earlier.iter().map(|(node, _)| node);
                fields.push(format!(r#""control_deps": {}"#, list(3, nodes)));
            }
            // It is read again, so that only JSON gets in, whoever has set the attribute.
            let subgraphs =
                node.attrs.get(SUBGRAPHS).and_then(|text| serde_json::from_str::<Value>(text).ok());
            fields.extend(subgraphs.map(|subgraphs| format!(r#""subgraphs": {subgraphs}"#)));
            format!("    {{\n      {}\n    }}", fields.join(", \n      "))
        };
        let nodes: Vec<String> = self.nodes.iter().map(&mut write_node).collect();
        let numpy = mode::is_numpy().then(|| r#""is_np_shape": ["int", 1]"#.to_owned());
        let version = format!(r#""mxnet_version": ["int", {MXNET_VERSION}]"#);
        let attrs: Vec<String> =
            [numpy, Some(version), requirements::attribute(self)].into_iter().flatten().collect();
        let fields = [
            format!("\"nodes\": [\n{}\n  ]", nodes.join(", \n")),
            format!(
                r#""arg_nodes": {}"#,
                list(1, self.variables().iter().map(|variable| variable.node))
            ),
            format!(r#""node_row_ptr": {}"#, list(1, &self.starts)),
            format!(
                r#""heads": {}"#,
                list(1, self.heads.iter().map(|&(node, output)| list(0, [node, output, 0])))
            ),
            match &attrs[..] {
                [only] => format!(r#""attrs": {{{only}}}"#),
                _ => format!("\"attrs\": {{\n    {}\n  }}", attrs.join(", \n    ")),
            },
        ];
        format!("{{\n  {}\n}}", fields.join(", \n  "))
    }
}
