//! Symbols: graphs as the user writes them, with names, and without shapes.

pub mod attrs;
mod compose;
mod declared;
mod fused;
mod infer;
mod json_read;
mod json_write;
mod listing;
mod requirements;
mod solver;
mod subgraph;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use declared::Declared;
pub use declared::from_user_shape;
pub use infer::{Inferred, Known};
pub use json_write::MXNET_VERSION;
pub use listing::{Listing, Variable};
use parking_lot::RwLock;
use remx_abi::{Result, bail, ensure};
use remx_registry::Slot;

use crate::base::Boxed;
use crate::operator::Config;

pub type Attrs = BTreeMap<String, String>;

/// What a node is, apart from its inputs.
#[derive(Clone)]
struct Label {
    name: String,
    attrs: Attrs,
    /// None for a variable.
    config: Option<Arc<Config>>,
}

/// The inputs never change, so there can be no cycle. Setting an attribute changes the label.
struct Node {
    label: RwLock<Label>,
    inputs: Vec<Output>,
    /// Nodes that run before it, although it does not read them.
    earlier: Vec<Output>,
}

#[derive(Clone)]
struct Output {
    node: Arc<Node>,
    index: usize,
}

impl Node {
    fn new(label: Label, inputs: Vec<Output>) -> Arc<Self> {
        Self::with_earlier(label, inputs, Vec::new())
    }

    fn with_earlier(label: Label, inputs: Vec<Output>, earlier: Vec<Output>) -> Arc<Self> {
        Arc::new(Self { label: label.into(), inputs, earlier })
    }

    fn variable(name: String, attrs: Attrs) -> Output {
        Output { node: Self::new(Label { name, attrs, config: None }, Vec::new()), index: 0 }
    }

    fn visible_outputs(self: &Arc<Self>) -> Vec<Output> {
        let count = self.label.read().config.as_ref().map_or(1, |config| config.visible);
        (0..count).map(|index| Output { node: self.clone(), index }).collect()
    }
}

impl Drop for Node {
    /// A deep graph would overflow the stack if each node dropped its inputs.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        pending.append(&mut self.earlier);
        while let Some(input) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(input.node) {
                pending.append(&mut node.inputs);
                pending.append(&mut node.earlier);
            }
        }
    }
}

/// A list of outputs. Clones share their nodes.
#[derive(Clone)]
pub struct Symbol {
    outputs: Vec<Output>,
}

/// What a `SymbolHandle` points to. Composing replaces the symbol in it.
pub struct SymbolCell(RwLock<Symbol>);

impl Boxed for SymbolCell {
    const KIND: &'static str = "SymbolHandle";
}

impl From<Symbol> for SymbolCell {
    fn from(symbol: Symbol) -> Self {
        Self(symbol.into())
    }
}

impl SymbolCell {
    pub fn get(&self) -> Symbol {
        self.0.read().clone()
    }

    pub fn set(&self, symbol: Symbol) {
        // Dropping nodes can call a frontend, so the lock is released first.
        let former = std::mem::replace(&mut *self.0.write(), symbol);
        drop(former);
    }
}

impl Symbol {
    pub fn variable(name: &str) -> Self {
        Self::variable_with(name, Attrs::new())
    }

    pub(crate) fn variable_with(name: &str, attrs: Attrs) -> Self {
        Self { outputs: vec![Node::variable(name.into(), attrs)] }
    }

    /// An operator whose inputs [`Symbol::compose`] has yet to give.
    pub fn atomic(slot: &'static Slot, attrs: &[(&str, &str)]) -> Result<Self> {
        let attrs =
            attrs.iter().map(|&(key, value)| Ok((attrs::stored_key(key)?, value.to_owned())));
        let attrs = attrs.collect::<Result<Attrs>>()?;
        let config = Config::from_user(slot, attrs::pairs(&attrs), None)?;
        let label = Label { name: String::new(), attrs, config: Some(config) };
        Ok(Self { outputs: Node::new(label, Vec::new()).visible_outputs() })
    }

    pub fn group(symbols: impl IntoIterator<Item = Self>) -> Self {
        Self { outputs: symbols.into_iter().flat_map(|symbol| symbol.outputs).collect() }
    }

    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    pub fn output(&self, index: usize) -> Result<Self> {
        ensure!(
            index < self.outputs.len(),
            "the symbol has {} outputs, so there is no output {index}",
            self.outputs.len()
        );
        Ok(Self { outputs: vec![self.outputs[index].clone()] })
    }

    pub fn output_names(&self) -> Vec<String> {
        let name = |output: &Output| {
            let Label { name, config, .. } = &*output.node.label.read();
            match config.as_ref().map(|config| &config.outputs()[output.index].name) {
                Some(port) if name.is_empty() => port.to_string(),
                Some(port) => format!("{name}_{port}"),
                None => name.clone(),
            }
        };
        self.outputs.iter().map(name).collect()
    }

    /// Every visible output of every node.
    pub fn internals(&self) -> Self {
        Self { outputs: self.nodes().iter().flat_map(Node::visible_outputs).collect() }
    }

    /// The inputs of the nodes that give its outputs.
    pub fn children(&self) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        let nodes = self
            .outputs
            .iter()
            .map(|output| &output.node)
            .filter(|node| seen.insert(Arc::as_ptr(node)));
        Self { outputs: nodes.flat_map(|node| node.inputs.clone()).collect() }
    }

    /// Each of its variables, as a symbol.
    pub fn variables(&self) -> Vec<Self> {
        let variables = self.nodes().into_iter().filter(|node| node.label.read().config.is_none());
        variables.map(|node| Self { outputs: vec![Output { node, index: 0 }] }).collect()
    }

    /// A symbol like it, whose node runs after the nodes of `earlier`.
    pub fn after(&self, earlier: &Self) -> Result<Self> {
        let Some(node) = self.only_node().filter(|node| node.label.read().config.is_some()) else {
            bail!("only the outputs of one operator can be made to wait for other nodes")
        };
        let (label, earlier) =
            (node.label.read().clone(), [&node.earlier[..], &earlier.outputs].concat());
        let node = Node::with_earlier(label, node.inputs.clone(), earlier);
        let moved = |output: &Output| Output { node: node.clone(), index: output.index };
        Ok(Self { outputs: self.outputs.iter().map(moved).collect() })
    }

    /// The node that all of its outputs come from, if there is one.
    fn only_node(&self) -> Option<&Arc<Node>> {
        let first = &self.outputs.first()?.node;
        self.outputs.iter().all(|output| Arc::ptr_eq(&output.node, first)).then_some(first)
    }

    /// Depth first, each after its inputs: the order of MXNet's argument lists.
    fn nodes(&self) -> Vec<Arc<Node>> {
        let (mut order, mut seen) = (Vec::new(), rustc_hash::FxHashSet::default());
        let mut stack = vec![(None, self.outputs.iter().chain(&[]))];
        while let Some((node, inputs)) = stack.last_mut() {
            match inputs.find(|input| seen.insert(Arc::as_ptr(&input.node))) {
                Some(input) => stack
                    .push((Some(&input.node), input.node.inputs.iter().chain(&input.node.earlier))),
                None => {
                    order.extend(node.cloned());
                    stack.pop();
                }
            }
        }
        order
    }
}
