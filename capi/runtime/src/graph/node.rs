//! What a node of a graph does, and what the user knows it as.

use std::sync::Arc;

use remx_abi::{Error, error};

use super::{Op, Value, Watch};

#[derive(Clone)]
pub(crate) enum Action {
    Call(Arc<Op>),
    /// Stands between the forward and the backward pass: it takes outputs and gives their gradients.
    HeadGradients,
    /// Shows its inputs to a monitor.
    Show(Arc<Watch>),
    /// Passes its inputs on. Its gradient shows theirs to a monitor.
    Tap(Arc<Watch>),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub action: Action,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    pub label: Label,
    /// It has a sparse operand, so it stays whole, and no optimizer sees what it is.
    pub is_sparse: bool,
    /// An optimizer has said that its results can be kept until an input of the graph changes.
    pub is_constant: bool,
}

/// Where a node comes from. It is passed on by expansion, differentiation and optimization.
#[derive(Clone, Default)]
pub(crate) struct Label {
    /// The user's name for it. A fused node has several, joined by `+`.
    pub layer: Option<Arc<str>>,
    /// The operator that it is a part or a gradient of.
    pub operator: Option<&'static str>,
    /// Of the derivative that it computes.
    pub order: usize,
    /// The user wants its results recomputed and not saved: `force_mirroring`.
    pub is_mirrored: bool,
    /// Among the nodes of the symbol that was compiled.
    pub node: Option<usize>,
    /// The labels of the nodes that it fuses.
    pub fused: Option<Arc<[Label]>>,
}

impl Label {
    /// What the derivative of such a node is to the user.
    pub fn derivative(&self) -> String {
        match self.order {
            0 => "gradient".into(),
            1 => "second derivative".into(),
            2 => "third derivative".into(),
            order => format!("derivative of order {}", order + 1),
        }
    }

    pub fn no_derivative(&self) -> Error {
        error!("{} has no {}", self.operator.unwrap_or_default(), self.derivative())
    }

    /// For a node of the body or gradient of a node labelled `outer`.
    pub fn within(&self, outer: &Self) -> Self {
        let named = if self.layer.is_some() { self } else { outer };
        Self {
            layer: named.layer.clone(),
            operator: named.operator.or(self.operator),
            order: self.order + outer.order,
            is_mirrored: self.is_mirrored || outer.is_mirrored,
            node: outer.node.or(self.node),
            fused: named.fused.clone(),
        }
    }

    /// Those of the nodes that it fuses, or else itself.
    pub fn parts(&self) -> &[Self] {
        self.fused.as_deref().unwrap_or(std::slice::from_ref(self))
    }
}

impl Node {
    pub fn new(action: Action, inputs: Vec<Value>, label: Label) -> Self {
        Self { action, inputs, outputs: Vec::new(), label, is_sparse: false, is_constant: false }
    }

    pub fn op(&self) -> Option<&Arc<Op>> {
        if let Action::Call(op) = &self.action { Some(op) } else { None }
    }

    /// Its label, with its own operator if it is part of no other.
    pub(super) fn full_label(&self) -> Label {
        let operator = self.label.operator.or(self.op().map(|op| op.config.name()));
        Label { operator, ..self.label.clone() }
    }

    /// The values that it changes.
    pub(super) fn mutated(&self) -> impl Iterator<Item = &Value> {
        self.op().into_iter().flat_map(|op| op.mutated()).map(|&input| &self.inputs[input])
    }

    /// Whether it must run even if nothing reads its outputs.
    pub(super) fn has_effects(&self) -> bool {
        matches!(self.action, Action::HeadGradients | Action::Show(_))
            || self.mutated().next().is_some()
    }

    /// Whether a later run of it gives the same results and changes nothing.
    pub(super) fn is_repeatable(&self, is_mutated: &[bool]) -> bool {
        !self.has_effects()
            && self.op().is_none_or(|op| op.is_deterministic())
            && !self.inputs.iter().chain(&self.outputs).any(|&value| is_mutated[value])
    }
}
