//! The graph that the passes edit.

use remx_sdk::expr::{Formula, Primitive};
use remx_sdk::optimizer::{self, Attr, FlatGraph, FlatNode, NewGraph, NewNode, Traits};
use remx_sdk::params::ToAttr;
use remx_sdk::{DType, Params, Spec, priority};

use crate::normalization::Normalization;

/// An index of [`Graph::specs`].
pub type Value = usize;

/// A node of a backend's own.
pub trait Layer {
    /// The operator that computes it, and its attributes.
    fn call(&self) -> (&'static str, Vec<Attr>);
}

/// For a backend that has none.
impl Layer for std::convert::Infallible {
    fn call(&self) -> (&'static str, Vec<Attr>) {
        match *self {}
    }
}

pub enum Op<L> {
    /// The origin, as it is.
    Kept,
    /// It changes no input, and computes in `f32`. Its outputs have one shape.
    Formula {
        formula: Formula,
        is_origin: bool,
    },
    /// It reads its origin's inputs.
    Normalization(Normalization),
    Layer(L),
    /// An operator that only computes its outputs from its inputs.
    Call(&'static str, Vec<Attr>),
}

pub struct Node<L> {
    /// The node of the given graph that it comes from.
    pub origin: usize,
    pub op: Op<L>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    pub is_constant: bool,
}

impl<L> Node<L> {
    pub fn new(origin: usize, op: Op<L>, inputs: Vec<Value>, outputs: Vec<Value>) -> Self {
        Self { origin, op, inputs, outputs, is_constant: false }
    }
}

pub fn attr(key: &str, value: impl ToAttr) -> Attr {
    Attr::new(key, value.to_attr())
}

pub struct Graph<'a, L> {
    pub flat: &'a FlatGraph<'a>,
    pub specs: Vec<Spec>,
    pub nodes: Vec<Node<L>>,
    plain_types: &'static [DType],
}

impl<'a, L: Layer> Graph<'a, L> {
    /// A value of one of the `plain_types` may stay in a register, rounded to its type.
    pub fn new(flat: &'a FlatGraph<'a>, plain_types: &'static [DType]) -> Self {
        let node = |(origin, node): (usize, &FlatNode)| {
            let op = single_precision_formula(flat, node)
                .map_or(Op::Kept, |formula| Op::Formula { formula, is_origin: true });
            Node::new(origin, op, node.inputs.to_vec(), node.outputs.to_vec())
        };
        let nodes = flat.nodes.iter().enumerate().map(node).collect();
        Self { flat, specs: flat.specs.to_vec(), nodes, plain_types }
    }

    pub fn origin(&self, node: &Node<L>) -> &'a FlatNode<'a> {
        &self.flat.nodes.as_slice()[node.origin]
    }

    /// The parameters of a node that still calls our own operator `name`.
    pub fn any_params<P: Params>(&self, node: &Node<L>, name: &str) -> Option<P> {
        let origin = self.origin(node);
        let is_ours = matches!(node.op, Op::Kept)
            && origin.operator == name
            && origin.priority <= priority::BUNDLED + priority::KERNEL_BONUS;
        is_ours.then(|| optimizer::params(origin).ok())?
    }

    /// As [`Graph::any_params`], if all its operands are plain.
    pub fn params<P: Params>(&self, node: &Node<L>, name: &str) -> Option<P> {
        let is_plain =
            || node.inputs.iter().chain(&node.outputs).all(|&value| self.is_plain(value));
        self.any_params(node, name).filter(|_| is_plain())
    }

    /// Whether it has a plain type, and is not empty.
    pub fn is_plain(&self, value: Value) -> bool {
        self.plain_types.contains(&self.specs[value].dtype()) && self.specs[value].size() > 0
    }

    /// Whether it may change what other nodes read, so that none may be moved across it.
    pub fn is_barrier(&self, node: &Node<L>) -> bool {
        let origin = self.origin(node);
        matches!(node.op, Op::Kept)
            && (!origin.mutated.is_empty() || origin.traits.has(Traits::REENTRANT))
    }

    pub fn shape(&self, value: Value) -> &[usize] {
        self.specs[value].shape()
    }

    pub fn add_value(&mut self, shape: &[usize], dtype: DType) -> Value {
        self.specs.push(Spec::new(shape, dtype));
        self.specs.len() - 1
    }

    /// Appends a view of `value`.
    pub fn reshape(&mut self, origin: usize, value: Value, shape: &[usize]) -> Value {
        if self.shape(value) == shape {
            return value;
        }
        let view = self.add_value(shape, self.specs[value].dtype());
        self.nodes.push(Node::new(origin, Op::Call(VIEW, Vec::new()), vec![value], vec![view]));
        view
    }

    /// For each value, how often it is an operand or an output of the graph.
    pub fn read_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.specs.len()];
        let operands = self.nodes.iter().flat_map(|node| &node.inputs);
        operands.chain(self.flat.outputs.iter()).for_each(|&value| counts[value] += 1);
        counts
    }

    pub fn finish(self) -> NewGraph {
        let convert = |Node::<L> { origin, op, inputs, outputs, is_constant }| {
            let (operator, attrs) = match op {
                Op::Kept | Op::Formula { is_origin: true, .. } | Op::Normalization(_) => {
                    ("", vec![])
                }
                Op::Formula { formula, .. } => ("_expression", vec![attr("formula", formula)]),
                Op::Layer(layer) => layer.call(),
                Op::Call(name, attrs) => (name, attrs),
            };
            NewNode {
                origin,
                operator: operator.into(),
                attrs: attrs.into(),
                inputs: inputs.into(),
                outputs: outputs.into(),
                is_constant,
            }
        };
        NewGraph { specs: self.specs.into(), nodes: self.nodes.into_iter().map(convert).collect() }
    }
}

/// The operator that gives the same bytes another shape.
pub const VIEW: &str = "_reinterpret";

/// Those of a node's `inputs` that its formula reads.
pub fn read_inputs(formula: &Formula, inputs: &[Value]) -> impl Iterator<Item = Value> {
    let terms = formula.terms().iter().filter(|term| term.primitive == Primitive::INPUT);
    terms.map(|term| inputs[term.operands[0] as usize])
}

fn single_precision_formula(flat: &FlatGraph, node: &FlatNode) -> Option<Formula> {
    let (formula, first) = (optimizer::formula(node)?, &flat.specs[*node.outputs.first()?]);
    let is_single = |inputs: &[Value]| {
        let dtypes = inputs.iter().chain(&*node.outputs).map(|&value| flat.specs[value].dtype());
        formula.compute_type(dtypes) == DType::F32
    };
    let suits = node.mutated.is_empty()
        && !node.traits.has(Traits::SAME_BYTES)
        && formula.results().len() == node.outputs.len()
        && formula.input_count() <= node.inputs.len()
        && is_single(&node.inputs)
        // A node that is rewritten loses the inputs that it does not read.
        && is_single(&read_inputs(&formula, &node.inputs).collect::<Vec<_>>())
        && first.size() > 0
        && node.outputs.iter().all(|&value| flat.specs[value].shape() == first.shape());
    suits.then_some(formula)
}
