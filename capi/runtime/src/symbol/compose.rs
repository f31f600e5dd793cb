//! Gives a symbol its inputs.

use std::sync::Arc;

use remx_abi::{Result, Traits, bail, ensure};
use rustc_hash::FxHashMap;

use super::{Label, Node, Output, Symbol};
use crate::operator::Config;

/// Completes an operator's inputs with new variables, named `NODE_INPUT`.
pub(super) fn fill_inputs(
    label: &Label,
    config: &Config,
    mut given: Vec<Option<Output>>,
) -> Vec<Output> {
    given.resize(config.inputs().len(), None);
    let variable = |port: &remx_abi::Port| {
        let name = if label.name.is_empty() {
            port.name.to_string()
        } else {
            format!("{}_{}", label.name, port.name)
        };
        Node::variable(name, label.attrs.clone())
    };
    given
        .into_iter()
        .zip(config.inputs())
        .map(|(input, port)| input.unwrap_or_else(|| variable(port)))
        .collect()
}

/// Gives the variables among an operator's inputs the attributes that it wants them to have.
pub(super) fn set_variable_attrs(config: &Config, inputs: &[Output]) {
    for (port, input) in config.inputs().iter().zip(inputs) {
        for attr in &port.variable_attrs {
            let mut label = input.node.label.write();
            if label.config.is_none() {
                label.attrs.entry(attr.key.to_string()).or_insert_with(|| attr.value.to_string());
            }
        }
    }
}

/// The input that a key stands for. The frontend names positional arguments after all the inputs that
/// an operator can have, so a GRU's `sequence_length` arrives as the `state_cell` that it lacks.
fn port_for<'a>(key: &'a str, keys: &[&str], config: &'a Config) -> &'a str {
    let ports = config.inputs();
    let place = config.operator.schema.arguments.iter().position(|listed| listed.name == key);
    let port = place.and_then(|place| ports.get(place)).map(|port| port.name.as_str());
    let is_absent = ports.iter().all(|port| port.name != key);
    port.filter(|port| is_absent && !keys.contains(port)).unwrap_or(key)
}

/// Tells an operator with an optional input how many it has, if the frontend has not.
fn counted(
    label: &mut Label,
    config: Arc<Config>,
    keys: Option<&[&str]>,
    given: usize,
) -> Result<Arc<Config>> {
    let schema = &config.operator.schema;
    if schema.count_parameter.is_empty() || config.attr(&schema.count_parameter).is_some() {
        return Ok(config);
    }
    let last_named =
        schema.arguments.iter().rposition(|it| keys.unwrap_or(&[]).contains(&&*it.name));
    let count = given.max(last_named.map_or(0, |place| place + 1));
    label.attrs.insert(schema.count_parameter.to_string(), count.to_string());
    let config = Config::new(config.slot, config.attrs.clone(), Some(count))?;
    Ok(label.config.insert(config).clone())
}

/// Lines arguments up with `names`. Without keys they go by position.
fn assign(
    names: &[&str],
    keys: Option<&[&str]>,
    arguments: &[Output],
) -> Result<Vec<Option<Output>>> {
    let Some(keys) = keys else {
        ensure!(
            arguments.len() <= names.len(),
            "it takes {} inputs ({}), but got {}",
            names.len(),
            names.join(", "),
            arguments.len()
        );
        return Ok((0..names.len()).map(|index| arguments.get(index).cloned()).collect());
    };
    if let Some(unknown) = keys.iter().find(|key| !names.contains(key)) {
        bail!("it has no input '{unknown}'; the inputs are {}", names.join(", "));
    }
    let by_key: FxHashMap<&str, &Output> = keys.iter().copied().zip(arguments).collect();
    Ok(names.iter().map(|name| by_key.get(name).copied().cloned()).collect())
}

impl Symbol {
    /// An atomic symbol with its inputs, or any other with `arguments` in place of its variables.
    pub fn compose(
        &self,
        name: Option<&str>,
        keys: Option<&[&str]>,
        arguments: &[Self],
    ) -> Result<Self> {
        let (symbol, arguments) = self.take_subgraphs(arguments)?;
        symbol.connect(name, keys, arguments)
    }

    fn connect(
        &self,
        name: Option<&str>,
        keys: Option<&[&str]>,
        arguments: &[Self],
    ) -> Result<Self> {
        let single = |(index, argument): (usize, &Self)| match &argument.outputs[..] {
            [output] => Ok(output.clone()),
            outputs => bail!(
                "input {index} is a group of {} symbols, but must be a single one",
                outputs.len()
            ),
        };
        let arguments = arguments.iter().enumerate().map(single).collect::<Result<Vec<_>>>()?;
        let name = name.filter(|name| !name.is_empty());
        let Some(mut label) = self
            .only_node()
            .filter(|node| node.inputs.is_empty())
            .map(|node| node.label.read().clone())
        else {
            return self.substitute(name, keys, &arguments);
        };
        let Some(config) = label.config.clone() else {
            bail!("the variable {} takes no inputs", label.name)
        };
        let config = counted(&mut label, config, keys, arguments.len())?;
        label.name = name.map_or(label.name, str::to_owned);
        let names: Vec<&str> = config.inputs().iter().map(|port| port.name.as_str()).collect();
        let keys: Option<Vec<&str>> =
            keys.map(|keys| keys.iter().map(|key| port_for(key, keys, &config)).collect());
        let keys = keys.as_deref();
        // Upstream's tests give `randn` an input, which MXNet ignores.
        let given = match names.is_empty() && keys.is_some() && config.has(Traits::RANDOM) {
            true => Vec::new(),
            false => assign(&names, keys, &arguments).map_err(|error| config.blame(error))?,
        };
        let inputs = fill_inputs(&label, &config, given);
        set_variable_attrs(&config, &inputs);
        let node = Node::new(label, inputs);
        Ok(Self {
            outputs: self
                .outputs
                .iter()
                .map(|output| Output { node: node.clone(), ..*output })
                .collect(),
        })
    }

    fn substitute(
        &self,
        name: Option<&str>,
        keys: Option<&[&str]>,
        arguments: &[Output],
    ) -> Result<Self> {
        let names: Vec<String> =
            self.listing().variables().into_iter().map(|variable| variable.name).collect();
        let given = assign(&names.iter().map(String::as_str).collect::<Vec<_>>(), keys, arguments);
        let mut given =
            given.map_err(|error| error.within("cannot compose the symbol"))?.into_iter();
        let composed = self.rebuild(|node, label, _| {
            let replacement = || {
                given.next().flatten().map_or_else(|| node.visible_outputs(), |output| vec![output])
            };
            label.config.is_none().then(replacement)
        });
        if let (Some(name), Some(first)) =
            (name, composed.outputs.first().filter(|first| !first.node.inputs.is_empty()))
        {
            first.node.label.write().name = name.into();
        }
        Ok(composed)
    }

    /// A copy that shares no node with it.
    pub fn deep_copy(&self) -> Self {
        self.rebuild(|_, _, _| None)
    }

    /// A copy in which each output of a node of these operators is the input of the same position.
    pub fn bypass(&self, operators: &[&str]) -> Self {
        self.rebuild(|_, label, inputs| {
            let is_bypassed = |config: &Arc<Config>| {
                operators.contains(&config.name()) && config.outputs().len() == inputs.len()
            };
            label.config.as_ref().is_some_and(is_bypassed).then(|| inputs.to_vec())
        })
    }

    /// Copies each node, except where `replace` gives outputs to stand for a node's own.
    fn rebuild(
        &self,
        mut replace: impl FnMut(&Arc<Node>, &Label, &[Output]) -> Option<Vec<Output>>,
    ) -> Self {
        type Made = FxHashMap<*const Node, Vec<Output>>;
        let find = |made: &Made, old: &[Output]| -> Vec<Output> {
            old.iter().map(|old| made[&Arc::as_ptr(&old.node)][old.index].clone()).collect()
        };
        let mut made = Made::default();
        for node in self.nodes() {
            let (label, inputs) = (node.label.read().clone(), find(&made, &node.inputs));
            let outputs = replace(&node, &label, &inputs).unwrap_or_else(|| {
                let count = label.config.as_ref().map_or(1, |config| config.outputs().len());
                let node = Node::new(label, inputs);
                (0..count).map(|index| Output { node: node.clone(), index }).collect()
            });
            made.insert(Arc::as_ptr(&node), outputs);
        }
        Self { outputs: find(&made, &self.outputs) }
    }
}
