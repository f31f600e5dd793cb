//! The plugins that a saved symbol needs. The record only informs: reading it loads nothing.

use std::collections::{BTreeMap, BTreeSet};

use remx_abi::{Result, SUBGRAPHS};
use remx_registry::{Operator, Source};
use serde_json::{Value, json};

use super::Listing;

/// An attribute of the graph, in a type that MXNet reads and passes over. Each of its strings is
/// `OPERATOR=PLUGIN VERSION`.
const KEY: &str = "remx_plugins";
/// The most of a file's text that a message repeats.
const LONGEST_SHOWN: usize = 200;

/// The field for the JSON's `attrs`, if the symbol has a user's operator.
pub(super) fn attribute(listing: &Listing) -> Option<String> {
    let mut entries = BTreeSet::new();
    let mut add = |Operator { name, source, .. }: &Operator| {
        if !source.is_bundled {
            entries.insert(format!("{name}={}", title(source)));
        }
    };
    for node in &listing.nodes {
        node.config.iter().for_each(|config| add(config.slot.operator()));
        if let Some(Ok(graphs)) = node.attrs.get(SUBGRAPHS).map(|text| serde_json::from_str(text)) {
            visit_operators(&graphs, &mut add);
        }
    }
    (!entries.is_empty()).then(|| format!(r#""{KEY}": {}"#, json!(["list_str", entries])))
}

/// The parser has limited the depth.
fn visit_operators(graphs: &Value, visit: &mut impl FnMut(&Operator)) {
    let graphs = graphs.as_array().into_iter().flatten();
    for node in graphs.filter_map(|graph| graph["nodes"].as_array()).flatten() {
        if let Some(slot) = node["op"].as_str().and_then(remx_registry::slot) {
            visit(slot.operator());
        }
        visit_operators(&node["subgraphs"], visit);
    }
}

fn title(source: &Source) -> String {
    format!("{} {}", source.name, source.version).trim_end().into()
}

fn shown(text: &str) -> String {
    text.escape_debug().take(LONGEST_SHOWN).collect()
}

/// By Cargo's rule: no older, and the same up to the first number that is not 0.
fn is_compatible(loaded: &str, saved: &str) -> bool {
    let [loaded, saved] = [loaded, saved].map(|version| {
        version.split(['.', '-', '+']).take(3).flat_map(str::parse).collect::<Vec<u64>>()
    });
    let fixed = saved.iter().position(|&number| number != 0).map_or(saved.len(), |at| at + 1);
    loaded.is_empty() || loaded >= saved && loaded.starts_with(&saved[..fixed])
}

/// Adds the unmet requirements of the JSON `root` to the error of reading it, or else warns of them.
pub(super) fn check<T>(root: &Value, read: Result<T>) -> Result<T> {
    let entries = root["attrs"][KEY][1].as_array().into_iter().flatten();
    let mut unmet = BTreeMap::new();
    for (operator, plugin) in entries.filter_map(|entry| entry.as_str()?.split_once('=')) {
        let (name, version) = plugin.rsplit_once(' ').unwrap_or((plugin, ""));
        let state = match remx_registry::slot(operator).map(|slot| slot.operator().source) {
            Some(source) if source.name == name && is_compatible(&source.version, version) => {
                continue;
            }
            Some(source) if source.name == name => format!("but {} is loaded", source.version),
            Some(source) => format!("but {} comes from {}", shown(operator), title(source)),
            // The node may have been edited away.
            None if read.is_ok() => continue,
            None => match remx_registry::plugins().iter().find(|it| it.source.name == name) {
                Some(it) => format!("but {} has no operator {}", title(it.source), shown(operator)),
                None => "which is not installed or loaded".into(),
            },
        };
        unmet.entry(plugin).or_insert(state);
    }
    if unmet.is_empty() {
        return read;
    }
    let needs =
        unmet.iter().map(|(plugin, state)| format!("the plugin {}, {state}", shown(plugin)));
    let message = format!("the model needs {}", needs.take(20).collect::<Vec<_>>().join("; and "));
    read.inspect(|_| remx_registry::warn(&message)).map_err(|error| error.within(&message))
}

#[cfg(test)]
mod tests {
    use super::is_compatible;

    #[test]
    fn versions_are_compatible_as_in_cargo() {
        for (loaded, saved) in [("0.1.0", "0.1.0"), ("0.1.10", "0.1.9"), ("1.3.0", "1.2.5")] {
            assert!(is_compatible(loaded, saved), "{loaded} {saved}");
        }
        for (loaded, saved) in [("0.2.0", "0.1.0"), ("0.1.0", "0.1.1"), ("2.0.0", "1.2.5")] {
            assert!(!is_compatible(loaded, saved), "{loaded} {saved}");
        }
        assert!(is_compatible("", "1.0.0") && is_compatible("1.0.0", ""));
    }
}
