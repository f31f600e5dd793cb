//! The parts of a graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use remx_sdk::optimizer::Attr;
use remx_sdk::params::{Attrs, ToAttr};
use remx_sdk::{DType, Params, Result, Spec};

use crate::{Graph, Origin};

/// What symbol JSON gives as a variable's operator.
const VARIABLE: &str = "null";

/// A node's position in its graph. Only [`Graph::tidy`] changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

impl NodeId {
    pub fn output(self, output: usize) -> Entry {
        Entry { node: self, output }
    }
}

/// One output of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    pub node: NodeId,
    pub output: usize,
}

/// The node's first output.
impl From<NodeId> for Entry {
    fn from(node: NodeId) -> Self {
        node.output(0)
    }
}

/// What the host inferred about an output before the pass began.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inferred {
    /// Known once the rank is. A dimension may be [`remx_sdk::UNKNOWN`].
    pub shape: Option<Vec<i64>>,
    pub dtype: Option<DType>,
}

impl From<Spec> for Inferred {
    fn from(spec: Spec) -> Self {
        Self::from(&spec)
    }
}

impl From<&Spec> for Inferred {
    fn from(spec: &Spec) -> Self {
        let shape = spec.shape().iter().map(|&dim| dim as i64).collect();
        Self { shape: Some(shape), dtype: Some(spec.dtype()) }
    }
}

/// A variable, or a call of an operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: String,
    pub name: String,
    pub attrs: BTreeMap<String, String>,
    pub inputs: Vec<Entry>,
    pub subgraphs: Vec<Graph>,
    /// One for each output, the hidden ones too. A new node of a symbol need not have them.
    pub outputs: Vec<Inferred>,
    /// Whether it is a variable that some operator changes: an auxiliary state.
    pub is_state: bool,
    /// In a typed graph, the host's node that it comes from, and whose mode and layer name it has.
    /// Without one it takes that of the node that it replaces, or else of its first reader.
    pub origin: Option<Arc<Origin>>,
    /// In a typed graph, the [`Origin::index`] of each other node that it stands for.
    pub absorbed: Vec<usize>,
    /// In a typed graph, whether the host may keep its results until the graph's inputs that they
    /// come from change. It may then read only variables and other such nodes.
    pub is_constant: bool,
}

impl Node {
    pub fn new(op: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            op: op.into(),
            name: name.into(),
            attrs: BTreeMap::new(),
            inputs: Vec::new(),
            subgraphs: Vec::new(),
            outputs: Vec::new(),
            is_state: false,
            origin: None,
            absorbed: Vec::new(),
            is_constant: false,
        }
    }

    pub fn variable(name: impl Into<String>) -> Self {
        Self::new(VARIABLE, name)
    }

    #[must_use]
    pub fn with_attr(mut self, key: &str, value: impl ToAttr) -> Self {
        self.attrs.insert(key.into(), value.to_attr());
        self
    }

    #[must_use]
    pub fn with_inputs(self, inputs: impl IntoIterator<Item: Into<Entry>>) -> Self {
        Self { inputs: inputs.into_iter().map(Into::into).collect(), ..self }
    }

    /// States the shape and the type of each output.
    #[must_use]
    pub fn with_outputs(self, outputs: impl IntoIterator<Item: Into<Inferred>>) -> Self {
        Self { outputs: outputs.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn is_variable(&self) -> bool {
        self.op == VARIABLE
    }

    /// The attribute as the user wrote it. One that has its default is usually absent.
    pub fn attr(&self, key: &str) -> Option<&str> {
        self.attrs.get(key).map(String::as_str)
    }

    /// Parses the attributes as an operator does, with its defaults. Other keys are ignored.
    pub fn params<P: Params>(&self) -> Result<P> {
        let attrs: Vec<Attr> =
            self.attrs.iter().map(|(key, value)| Attr::new(key, value)).collect();
        P::parse(&mut Attrs::new(&attrs))
    }

    /// The parameters, if it calls `op` as that comes with remx: see [`Node::is_bundled`].
    pub fn call_of<P: Params>(&self, op: &str) -> Option<P> {
        (self.op == op && self.is_bundled()).then(|| self.params().ok())?
    }

    /// For error messages. The nodes of a typed graph have no names.
    pub(crate) fn label(&self) -> &str {
        if self.name.is_empty() { &self.op } else { &self.name }
    }
}
