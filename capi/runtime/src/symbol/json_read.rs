//! Reads symbol JSON in every dialect since MXNet 0.8.

use std::sync::Arc;

use remx_abi::{Attr, PartialShape, Result, SUBGRAPHS, Traits, Tuple, bail, ensure, error};
use serde_json::Value;

use super::attrs::{self, long_key, split_input_key};
use super::compose::{fill_inputs, set_variable_attrs};
use super::listing::Edge;
use super::{Attrs, Declared, Label, Node, Output, Symbol, requirements};
use crate::base::mode;
use crate::operator::{Config, by_name};

/// Files of 0.8 state no version.
const OLDEST: u32 = 800;
/// Before this, auxiliary states were not among a node's inputs.
const FIRST_WITH_AUXILIARY_INPUTS: u32 = 900;
/// Before this, operators set no attributes on their variables.
const FIRST_WITH_VARIABLE_ATTRS: u32 = 904;

fn array<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    object[key].as_array().map(Vec::as_slice).ok_or_else(|| error!("there is no list \"{key}\""))
}

fn text<'a>(object: &'a Value, key: &str) -> Result<&'a str> {
    object[key].as_str().ok_or_else(|| error!("there is no string \"{key}\""))
}

/// A whole number, however it is spelled.
fn index(value: &Value) -> Option<usize> {
    value
        .as_f64()
        .filter(|number| *number >= 0.0 && number.fract() == 0.0)
        .map(|number| number as usize)
}

fn edges(object: &Value, key: &str, node_count: usize) -> Result<Vec<Edge>> {
    let edge = |value: &Value| {
        let numbers: Option<Vec<usize>> =
            value.as_array().and_then(|numbers| numbers.iter().map(index).collect());
        let Some(&[node, output] | &[node, output, _]) = numbers.as_deref() else {
            bail!("\"{key}\" has {value}, which is not [node, output] or [node, output, version]");
        };
        ensure!(
            node < node_count,
            "\"{key}\" refers to node {node}, but there are only {node_count}"
        );
        Ok((node, output))
    };
    array(object, key)?.iter().map(edge).collect()
}

/// The first output of each node that must run before this one.
fn earlier_nodes(node: &Value, node_count: usize) -> Result<Vec<Edge>> {
    let edge = |value: &Value| match index(value).filter(|&node| node < node_count) {
        Some(node) => Ok((node, 0)),
        None => bail!("\"control_deps\" has {value}, but there are only {node_count} nodes"),
    };
    node["control_deps"].as_array().into_iter().flatten().map(edge).collect()
}

fn read_attrs(node: &Value) -> Result<Attrs> {
    let mut attrs = Attrs::new();
    for (dialect, group) in ["param", "attr", "attrs"].map(|dialect| (dialect, &node[dialect])) {
        ensure!(group.is_object() || group.is_null(), "\"{dialect}\" is not an object");
        for (key, value) in group.as_object().into_iter().flatten() {
            attrs.insert(
                long_key(key),
                value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            );
        }
    }
    if node["subgraphs"].as_array().is_some_and(|subgraphs| !subgraphs.is_empty()) {
        attrs.insert(SUBGRAPHS.into(), node["subgraphs"].to_string());
    }
    Ok(attrs)
}

struct Reader<'a> {
    listed: &'a [Value],
    version: u32,
    made: Vec<Option<Arc<Node>>>,
}

impl Reader<'_> {
    fn blame(&self, node: usize) -> impl Fn(remx_abi::Error) -> remx_abi::Error + use<> {
        let name = self.listed[node]["name"].as_str().unwrap_or_default().to_owned();
        move |error| error.within(format_args!("node {node} '{name}'"))
    }

    fn output(&self, (node, index): Edge) -> Result<Output> {
        let node = self.made[node]
            .clone()
            .ok_or_else(|| error!("it depends on itself, through node {node}"))?;
        let Label { name, config, .. } = &*node.label.read();
        // The last output of a stateful operator carries its state, and is no data.
        let count = config
            .as_ref()
            .map_or(1, |config| config.outputs().len() - usize::from(config.has(Traits::STATEFUL)));
        ensure!(index < count, "'{name}' has {count} outputs, so there is no output {index}");
        Ok(Output { node: node.clone(), index })
    }

    /// Makes what the heads depend on. A node may stand before its inputs in the file.
    fn make_all(&mut self, heads: &[Edge]) -> Result<()> {
        let mut is_started = vec![false; self.listed.len()];
        let mut stack: Vec<(usize, Option<Vec<Edge>>)> =
            heads.iter().map(|&(node, _)| (node, None)).collect();
        while let Some((node, inputs)) = stack.pop() {
            if let Some(inputs) = inputs {
                self.made[node] =
                    Some(self.make(&self.listed[node], &inputs).map_err(self.blame(node))?);
            } else if !std::mem::replace(&mut is_started[node], true) {
                let inputs = edges(&self.listed[node], "inputs", self.listed.len())
                    .map_err(self.blame(node))?;
                let earlier = earlier_nodes(&self.listed[node], self.listed.len())
                    .map_err(self.blame(node))?;
                stack.push((node, Some(inputs.clone())));
                stack.extend(inputs.into_iter().chain(earlier).map(|(input, _)| (input, None)));
            }
        }
        Ok(())
    }

    fn make(&self, listed: &Value, inputs: &[Edge]) -> Result<Arc<Node>> {
        let mut label =
            Label { name: text(listed, "name")?.into(), attrs: read_attrs(listed)?, config: None };
        let inputs = inputs.iter().map(|&edge| self.output(edge)).collect::<Result<Vec<_>>>()?;
        let op = text(listed, "op")?;
        if op == "null" {
            ensure!(inputs.is_empty(), "a variable cannot have inputs");
            return Ok(Node::new(label, inputs));
        }
        let slot = by_name(op)?;
        let (for_inputs, own): (Attrs, Attrs) =
            label.attrs.into_iter().partition(|(key, _)| split_input_key(key).is_some());
        let own = own.into_iter().map(|(key, value)| Attr::new(key, value)).collect();
        let operator = slot.operator();
        // SAFETY: the item belongs to the table.
        let own =
            unsafe { operator.table.upgrade()(operator.item, self.version, own) }.into_result()?;
        label.attrs = own.into_iter().map(|attr| (attr.key.into(), attr.value.into())).collect();
        let config = Config::from_user(slot, attrs::pairs(&label.attrs), Some(inputs.len()))?;

        if self.version >= FIRST_WITH_AUXILIARY_INPUTS
            || inputs.len() + config.mutated.len() != config.inputs().len()
        {
            config.check_input_count(inputs.len())?;
        }
        let inputs = fill_inputs(&label, &config, inputs.into_iter().map(Some).collect());
        if self.version < FIRST_WITH_VARIABLE_ATTRS {
            set_variable_attrs(&config, &inputs);
        }
        for (key, value) in &for_inputs {
            let Some((name, short)) = split_input_key(key) else { continue };
            let input = config
                .inputs()
                .iter()
                .position(|port| port.name == name)
                .map(|index| &inputs[index].node);
            match input.filter(|input| input.label.read().config.is_none()) {
                Some(variable) => {
                    variable.label.write().attrs.insert(long_key(short), value.clone())
                }
                None => label.attrs.insert(key.clone(), value.clone()),
            };
        }
        label.config = Some(config);
        let earlier = earlier_nodes(listed, self.listed.len())?.into_iter();
        let earlier = earlier.map(|edge| self.output(edge)).collect::<Result<_>>()?;
        Ok(Node::with_earlier(label, inputs, earlier))
    }
}

fn parse(json: &[u8]) -> Result<Value> {
    let (json, _, is_damaged) = encoding_rs::UTF_8.decode(json);
    ensure!(!is_damaged, "the symbol's JSON is not UTF-8 text");
    serde_json::from_str(&json).map_err(|error| error!("the symbol is not valid JSON: {error}"))
}

/// Rewrites a shape in which 0 means unknown for NumPy mode, which takes 0 as it stands.
fn spell_unknowns(shape: &mut String) {
    let Some(PartialShape::RSome(dims)) = PartialShape::parse(shape) else { return };
    if dims.is_empty() {
        *shape = "None".into();
    } else if dims.contains(&0) {
        let dims: Vec<i64> = dims.iter().map(|&dim| if dim == 0 { -1 } else { dim }).collect();
        *shape = Tuple(&dims).to_string();
    }
}

impl Symbol {
    /// From a user's JSON, which may have been saved outside NumPy mode.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let root = parse(json)?;
        let symbol = requirements::check(&root, Self::from_root(&root))?;
        if mode::is_numpy() && index(&root["attrs"]["is_np_shape"][1]).unwrap_or(0) == 0 {
            for variable in symbol.variables() {
                let attrs = &mut variable.outputs[0].node.label.write().attrs;
                if let Some(shape) = attrs.get_mut(PartialShape::KEY) {
                    spell_unknowns(shape);
                }
            }
        }
        Ok(symbol)
    }

    /// From a plugin's JSON, whose shapes are in the current mode.
    pub(crate) fn from_plugin_json(json: &str) -> Result<Self> {
        Self::from_root(&parse(json.as_bytes())?)
    }

    fn from_root(root: &Value) -> Result<Self> {
        let listed = array(root, "nodes")?;
        let heads = edges(root, "heads", listed.len())?;
        let version =
            index(&root["attrs"]["mxnet_version"][1]).map_or(OLDEST, |version| version as u32);
        let mut reader = Reader { listed, version, made: vec![None; listed.len()] };
        reader.make_all(&heads)?;
        let outputs = heads.into_iter().map(|edge| reader.output(edge)).collect::<Result<_>>();
        Ok(Self { outputs: outputs.map_err(|error| error.within("\"heads\""))? })
    }
}
