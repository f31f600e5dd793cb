//! The parts of a graph.

use std::collections::BTreeMap;

use remx_sdk::DType;
use remx_sdk::params::ToAttr;

use crate::Graph;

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

/// A variable, or a call of an operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: String,
    pub name: String,
    pub attrs: BTreeMap<String, String>,
    pub inputs: Vec<Entry>,
    pub subgraphs: Vec<Graph>,
    /// One for each output, the hidden ones too. A new node need not have them.
    pub outputs: Vec<Inferred>,
    /// Whether it is a variable that some operator changes: an auxiliary state.
    pub is_state: bool,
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

    pub fn is_variable(&self) -> bool {
        self.op == VARIABLE
    }

    /// The attribute as the user wrote it. One that has its default is usually absent.
    pub fn attr(&self, key: &str) -> Option<&str> {
        self.attrs.get(key).map(String::as_str)
    }
}
