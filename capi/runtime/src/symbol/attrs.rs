//! The attributes of nodes. Those that are no parameters have keys like `__lr_mult__`.

use remx_abi::{Result, SUBGRAPHS, bail, ensure, error};

use super::{Attrs, Label, Symbol};
use crate::operator::{Config, SHORT_KEYS};

fn is_parameter(key: &str) -> bool {
    !(key.starts_with("__") && key.ends_with("__") || SHORT_KEYS.contains(&key))
}

pub(super) fn pairs(attrs: &Attrs) -> impl Iterator<Item = (&str, &str)> {
    attrs.iter().map(|(key, value)| (key.as_str(), value.as_str()))
}

pub(super) fn long_key(key: &str) -> String {
    if SHORT_KEYS.contains(&key) { format!("__{key}__") } else { key.into() }
}

/// Splits `weight_lr_mult`, the old way to set an attribute of an input.
pub(super) fn split_input_key(key: &str) -> Option<(&str, &'static str)> {
    let split = |short: &'static str| Some((key.strip_suffix(short)?.strip_suffix('_')?, short));
    SHORT_KEYS.into_iter().find_map(split).filter(|(input, _)| !input.is_empty())
}

pub(super) fn stored_key(key: &str) -> Result<String> {
    if let Some((input, short)) = split_input_key(key) {
        bail!(
            "the attribute {key} is no longer supported; pass {input}=Variable(name, {short}=...) instead"
        );
    }
    Ok(long_key(key))
}

fn listed(attrs: &Attrs) -> Vec<(String, String)> {
    let both_ways = |(key, value): (&String, &String)| {
        let short = SHORT_KEYS.into_iter().find(|short| long_key(short) == *key);
        [Some(key.as_str()), short]
            .into_iter()
            .flatten()
            .map(|key| (key.to_owned(), value.clone()))
            .collect::<Vec<_>>()
    };
    attrs.iter().filter(|(key, _)| *key != SUBGRAPHS).flat_map(both_ways).collect()
}

impl Symbol {
    /// None for a group, and for a key that is not set. `name`, `op_name` and `_value_index` are.
    pub fn attr(&self, key: &str) -> Option<String> {
        let label = self.only_node()?.label.read();
        match key {
            "name" => Some(label.name.clone()),
            "_value_index" => {
                let indices: Vec<_> =
                    self.outputs.iter().map(|out| out.index.to_string()).collect();
                Some(indices.join(", "))
            }
            "op_name" => Some(label.config.as_ref().map_or("null", |config| config.name()).into()),
            _ => label.attrs.get(key).or_else(|| label.attrs.get(&long_key(key))).cloned(),
        }
    }

    /// Changes the node, in every symbol that has it.
    pub fn set_attr(&self, key: &str, value: &str) -> Result<()> {
        let node = self
            .only_node()
            .ok_or_else(|| error!("cannot set the attribute {key} of a group of symbols"))?;
        let mut label = Label::clone(&node.label.read());
        if key == "name" {
            label.name = value.into();
        } else {
            label.attrs.insert(stored_key(key)?, value.into());
            if let Some(former) = label.config.as_ref().filter(|_| is_parameter(key)) {
                let config = Config::from_user(
                    former.slot,
                    pairs(&label.attrs),
                    Some(former.inputs().len()),
                )?;
                let counts = |config: &Config| (config.inputs().len(), config.outputs().len());
                ensure!(
                    counts(&config) == counts(former),
                    "setting {key} would change the inputs or outputs of {}",
                    label.name
                );
                label.config = Some(config);
            }
        }
        let former = std::mem::replace(&mut *node.label.write(), label);
        drop(former);
        Ok(())
    }

    /// The attributes of its first output's node.
    pub fn own_attrs(&self) -> Vec<(String, String)> {
        self.outputs
            .first()
            .map(|output| listed(&output.node.label.read().attrs))
            .unwrap_or_default()
    }

    /// The attributes of every node, under keys like `node$key`.
    pub fn all_attrs(&self) -> Vec<(String, String)> {
        let of_node = |label: &Label| -> Vec<_> {
            listed(&label.attrs)
                .into_iter()
                .map(|(key, value)| (format!("{}${key}", label.name), value))
                .collect()
        };
        self.nodes().iter().flat_map(|node| of_node(&node.label.read())).collect()
    }
}
