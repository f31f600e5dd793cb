//! A symbol as a numbered list that no later change reaches.

use std::fmt;
use std::sync::Arc;

use remx_abi::{Error, Result, StorageKind, Traits};
use rustc_hash::FxHashMap;

use super::{Attrs, Label, Output, Symbol};
use crate::graph::SharedOps;
use crate::operator::Config;

/// The index of a node, and of one of its outputs.
pub(crate) type Edge = (usize, usize);

#[derive(Clone)]
pub(crate) struct ListedNode {
    pub name: String,
    pub attrs: Attrs,
    /// None for a variable.
    pub config: Option<Arc<Config>>,
    pub inputs: Vec<Edge>,
    /// What must run before it, besides its inputs.
    pub earlier: Vec<Edge>,
}

impl ListedNode {
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("in node '{}'", self.name))
    }
}

/// Each node stands after its inputs. The outputs of all nodes, in order, are its *entries*.
#[derive(Clone)]
pub struct Listing {
    pub(crate) nodes: Vec<ListedNode>,
    pub(crate) heads: Vec<Edge>,
    /// The first entry of each node, and then the number of entries.
    pub(super) starts: Vec<usize>,
    /// When only some shapes change, as in decoding, most nodes are prepared already.
    pub(crate) ops: Arc<SharedOps>,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    /// Whether an operator mutates it.
    pub is_auxiliary: bool,
    /// Its attribute `ctx_group`.
    pub group: Option<String>,
    /// What its attribute `__storage_type__` says.
    pub storage: StorageKind,
    pub(super) node: usize,
}

impl Symbol {
    pub fn listing(&self) -> Listing {
        let nodes = self.nodes();
        let places: FxHashMap<_, _> = nodes.iter().map(Arc::as_ptr).zip(0..).collect();
        let edges = |outputs: &[Output]| {
            outputs
                .iter()
                .map(|output| (places[&Arc::as_ptr(&output.node)], output.index))
                .collect()
        };
        let list = |node: &Arc<super::Node>| {
            let Label { name, attrs, config } = node.label.read().clone();
            ListedNode {
                name,
                attrs,
                config,
                inputs: edges(&node.inputs),
                earlier: edges(&node.earlier),
            }
        };
        Listing::new(nodes.iter().map(list).collect(), edges(&self.outputs))
    }
}

impl Listing {
    fn new(nodes: Vec<ListedNode>, heads: Vec<Edge>) -> Self {
        let mut starts = vec![0];
        for node in &nodes {
            starts.push(
                starts[starts.len() - 1]
                    + node.config.as_ref().map_or(1, |config| config.outputs().len()),
            );
        }
        // A node is prepared once to infer its shapes, and once to run.
        Self { ops: SharedOps::new(2 * nodes.len()).into(), nodes, heads, starts }
    }

    /// Refuses a symbol with an operator that has not been given its inputs. Operators that a plugin
    /// has since replaced are configured anew.
    pub fn complete(self) -> Result<Self> {
        for node in &self.nodes {
            if let Some(config) = &node.config {
                config.check_input_count(node.inputs.len()).map_err(|error| node.blame(error))?;
            }
        }
        self.with_configs(Config::current)
    }

    /// As [`Listing::complete`], with new instances of the stateful operators.
    pub(crate) fn instantiate(self) -> Result<Self> {
        self.complete()?.with_configs(Config::instantiate)
    }

    /// With each operator that a plugin has since replaced configured anew.
    pub(crate) fn with_current_operators(self: &Arc<Self>) -> Result<Arc<Self>> {
        match self.nodes.iter().flat_map(|node| &node.config).all(|config| config.is_current()) {
            true => Ok(self.clone()),
            false => Self::clone(self).with_configs(Config::current).map(Arc::new),
        }
    }

    fn with_configs(mut self, change: fn(&Arc<Config>) -> Result<Arc<Config>>) -> Result<Self> {
        for node in &mut self.nodes {
            let config = node.config.as_ref().map(change).transpose();
            node.config = config.map_err(|error| node.blame(error))?;
        }
        Ok(Self::new(self.nodes, self.heads))
    }

    /// New nodes like its own, with the first output of each of `arguments` for its variables.
    pub(crate) fn apply(&self, arguments: &[Symbol]) -> Symbol {
        let (mut arguments, mut entries) = (arguments.iter(), Vec::<Output>::new());
        let find = |entries: &[Output], edges: &[Edge]| {
            edges.iter().map(|&edge| entries[self.entry(edge)].clone()).collect()
        };
        for ListedNode { name, attrs, config, inputs, earlier } in self.nodes.iter().cloned() {
            let Some(count) = config.as_ref().map(|config| config.outputs().len()) else {
                entries.extend(arguments.next().map(|argument| argument.outputs[0].clone()));
                continue;
            };
            let [inputs, earlier] = [inputs, earlier].map(|edges| find(&entries, &edges));
            let node = super::Node::with_earlier(Label { name, attrs, config }, inputs, earlier);
            entries.extend((0..count).map(|index| Output { node: node.clone(), index }));
        }
        Symbol { outputs: find(&entries, &self.heads) }
    }

    /// Whether it has an operator that reads data, and so is planned in stages.
    pub(crate) fn reads_data(&self) -> bool {
        self.nodes.iter().flat_map(|node| &node.config).any(|config| config.has(Traits::READS_DATA))
    }

    pub(crate) fn entry(&self, (node, output): Edge) -> usize {
        self.starts[node] + output
    }

    /// The arguments and the auxiliary states, mixed, in the order in which they are first used.
    pub fn variables(&self) -> Vec<Variable> {
        let mut is_mutated = vec![false; self.nodes.len()];
        for node in &self.nodes {
            let mutated = node.config.iter().flat_map(|config| &config.mutated);
            mutated
                .filter_map(|&input| node.inputs.get(input))
                .for_each(|&(source, _)| is_mutated[source] = true);
        }
        let variables = self.nodes.iter().enumerate().filter(|(_, node)| node.config.is_none());
        variables
            .map(|(node, listed)| Variable {
                name: listed.name.clone(),
                is_auxiliary: is_mutated[node],
                group: listed.attrs.get("__ctx_group__").cloned(),
                storage: listed
                    .attrs
                    .get("__storage_type__")
                    .and_then(|code| code.parse().ok())
                    .map_or(StorageKind::UNKNOWN, StorageKind),
                node,
            })
            .collect()
    }
}

/// One line for each node, for people to read.
impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let edges = |edges: &[Edge]| -> Vec<String> {
            edges
                .iter()
                .map(|&(node, output)| format!("{}({output})", self.nodes[node].name))
                .collect()
        };
        writeln!(f, "Symbol Outputs: {}", edges(&self.heads).join(", "))?;
        for node in &self.nodes {
            match &node.config {
                None => write!(f, "Variable:{}", node.name)?,
                Some(config) => write!(
                    f,
                    "Op:{}, Name={}, Inputs: {}",
                    config.name(),
                    node.name,
                    edges(&node.inputs).join(", ")
                )?,
            }
            node.attrs.iter().try_for_each(|(key, value)| write!(f, "\t{key}={value}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
