//! Merges chains of formulas, and a sum that ends one, so that their elements stay in the cache.

use remx_sdk::expr::Formula;
use remx_sdk::{DType, Expr};
use remx_tensor_spec::axes::Axes;

use crate::graph::{Graph, Layer, Node, Op, Value, attr, read_inputs};

/// A group with more would not keep its tiles in the first-level cache.
const MOST_TERMS: usize = 128;
const MOST_INPUTS: usize = 24;
/// Smaller sums are not worth compiling a formula for.
const LEAST_SUMMED: usize = 4096;
const SHORTEST_ROW: usize = 32;

/// Formulas that run as one, at the place of the last.
struct Group<L> {
    members: Vec<Node<L>>,
    /// No other node has read a result yet, so it can still move.
    is_open: bool,
}

impl<L: Layer> Group<L> {
    fn formulas(&self) -> impl Iterator<Item = (&Node<L>, &Formula)> {
        self.members.iter().filter_map(|node| match &node.op {
            Op::Formula { formula, .. } => Some((node, formula)),
            _ => None,
        })
    }

    /// Upper bounds of its terms and its inputs.
    fn size(&self) -> [usize; 2] {
        let terms = self.formulas().map(|(_, formula)| formula.terms().len()).sum();
        [terms, self.inputs().len()]
    }

    fn made(&self) -> impl Iterator<Item = Value> {
        self.members.iter().flat_map(|node| &node.outputs).copied()
    }

    /// What it reads from outside.
    fn inputs(&self) -> Vec<Value> {
        let mut inputs = Vec::new();
        for (node, formula) in self.formulas() {
            for value in read_inputs(formula, &node.inputs) {
                if !inputs.contains(&value) && self.made().all(|made| made != value) {
                    inputs.push(value);
                }
            }
        }
        inputs
    }

    /// The results that something outside reads.
    fn outputs(&self, reads: &[usize]) -> Vec<Value> {
        let operands = || self.members.iter().flat_map(|node| &node.inputs);
        self.made()
            .filter(|made| reads[*made] > operands().filter(|&v| v == made).count())
            .collect()
    }

    /// One formula for `outputs`, and its inputs.
    fn merged(&self, graph: &Graph<L>, outputs: &[Value]) -> (Formula, Vec<Value>) {
        let mut inputs = self.inputs();
        let dtypes: Vec<DType> = inputs.iter().map(|&value| graph.specs[value].dtype()).collect();
        let formula = Formula::trace(&dtypes, |given| {
            let mut known: Vec<(Value, Expr)> =
                inputs.iter().copied().zip(given.to_vec()).collect();
            // An operand that is not known is one that the formula does not read.
            let find = |known: &[(Value, Expr)], value: &Value| {
                known
                    .iter()
                    .find(|(key, _)| key == value)
                    .map_or_else(|| 0.into(), |(_, expr)| *expr)
            };
            for (node, formula) in self.formulas() {
                let operand = |value: &Value| match graph.specs[*value].dtype() {
                    _ if inputs.contains(value) => find(&known, value),
                    DType::F16 => find(&known, value).round_to_f16(),
                    DType::BF16 => find(&known, value).round_to_bf16(),
                    _ => find(&known, value),
                };
                let operands: Vec<Expr> = node.inputs.iter().map(operand).collect();
                known.extend(node.outputs.iter().copied().zip(formula.apply(&operands)));
            }
            outputs.iter().map(|value| find(&known, value)).collect()
        });
        inputs.truncate(formula.input_count());
        (formula, inputs)
    }

    /// As [`Group::merged`], but it computes in `f32` as each member does. The type follows from the
    /// operands, so a chain from integers to integers also stores one of its floats.
    fn merged_in_f32(&self, graph: &Graph<L>, outputs: &mut Vec<Value>) -> (Formula, Vec<Value>) {
        let dtype = |value: &Value| graph.specs[*value].dtype();
        let (formula, inputs) = self.merged(graph, outputs);
        if formula.compute_type(inputs.iter().chain(&*outputs).map(dtype)) == DType::F32 {
            return (formula, inputs);
        }
        match self.made().find(|value| dtype(value).is_float()) {
            Some(float) => outputs.push(float),
            None => *outputs = self.made().collect(),
        }
        self.merged(graph, outputs)
    }
}

/// If a node sums or averages over the last axes, what it divides by.
fn row_sum_divisor<L: Layer>(graph: &Graph<L>, node: &Node<L>) -> Option<usize> {
    let mean = graph.params::<Axes>(node, "mean");
    let is_mean = mean.is_some();
    let (axes, data) = (mean.or_else(|| graph.params(node, "sum"))?, &graph.specs[node.inputs[0]]);
    let flags = axes.reduced(data.shape().len()).ok()?.into_iter().zip(data.shape());
    let length = data.size() / graph.specs[node.outputs[0]].size();
    let suits = flags.filter(|(_, dim)| **dim > 1).map(|(is_reduced, _)| is_reduced).is_sorted()
        && data.size() >= LEAST_SUMMED
        && length >= SHORTEST_ROW;
    suits.then_some(if is_mean { length } else { 1 })
}

struct Fusion<'a, 'b, L> {
    row_sums: Option<&'static str>,
    graph: &'b Graph<'a, L>,
    reads: Vec<usize>,
    /// One for each node. A group that moves leaves its old place empty.
    groups: Vec<Option<Group<L>>>,
    /// For each value, the place of the group that makes it.
    makers: Vec<Option<usize>>,
    barrier: usize,
}

impl<L: Layer> Fusion<'_, '_, L> {
    /// The place of the group of formulas that makes `value`, if that can move to `reader`.
    fn movable(&self, value: Value, reader: &Node<L>) -> Option<(usize, &Group<L>)> {
        let place = self.makers[value].filter(|&place| place >= self.barrier)?;
        let group = self.groups[place].as_ref().filter(|group| group.is_open)?;
        (group.members[0].is_constant == reader.is_constant).then_some((place, group))
    }

    fn join(&mut self, node: Node<L>) -> Group<L> {
        let (graph, operands) = (self.graph, node.inputs.clone());
        let shape = graph.shape(node.outputs[0]);
        let mut group = Group { members: vec![node], is_open: true };
        for value in operands {
            let Some((place, earlier)) = self.movable(value, &group.members[0]) else { continue };
            let ([terms, inputs], [more_terms, more_inputs]) = (group.size(), earlier.size());
            // A value that is not plain is converted when it is stored, which merging would skip.
            if graph.shape(value) == shape
                && terms + more_terms <= MOST_TERMS
                && inputs + more_inputs <= MOST_INPUTS
                && earlier.made().all(|value| graph.is_plain(value))
                && let Some(earlier) = self.groups[place].take()
            {
                group.members.splice(0..0, earlier.members);
            }
        }
        group
    }

    /// A sum along rows, with the group before it if nothing else needs that.
    fn sum(&mut self, node: Node<L>, (operator, divisor): (&'static str, usize)) -> Node<L> {
        let data = node.inputs[0];
        let is_alone = |(_, group): &(usize, &Group<L>)| {
            self.reads[data] == 1 && group.outputs(&self.reads) == [data]
        };
        let place = self.movable(data, &node).filter(is_alone).map(|(place, _)| place);
        let (formula, inputs) = match place.and_then(|place| self.groups[place].take()) {
            Some(group) => group.merged(self.graph, &[data]),
            None => (Formula::trace(&[DType::F32], |x| vec![x[0]]), vec![data]),
        };
        let shape = self.graph.shape(data);
        let attrs = vec![attr("formula", formula), attr("shape", shape), attr("divisor", divisor)];
        Node { op: Op::Call(operator, attrs), inputs, ..node }
    }

    fn push(&mut self, node: Node<L>) {
        let place = self.groups.len();
        if self.graph.is_barrier(&node) {
            self.barrier = place;
        }
        let group = match (&node.op, self.row_sums.zip(row_sum_divisor(self.graph, &node))) {
            (Op::Formula { .. }, _) => self.join(node),
            (_, Some(sums)) => Group { members: vec![self.sum(node, sums)], is_open: false },
            _ => Group { members: vec![node], is_open: false },
        };
        group.made().for_each(|value| self.makers[value] = Some(place));
        for &value in group.members.iter().flat_map(|node| &node.inputs) {
            let maker = self.makers[value].and_then(|place| self.groups.get_mut(place)?.as_mut());
            maker.into_iter().for_each(|maker| maker.is_open = false);
        }
        self.groups.push(Some(group));
    }

    fn node(&self, mut group: Group<L>) -> Option<Node<L>> {
        if let [Node { op: Op::Formula { is_origin: false, .. }, .. }] | [_, _, ..] =
            group.members[..]
        {
            let mut outputs = Some(group.outputs(&self.reads)).filter(|read| !read.is_empty())?;
            let (formula, inputs) = group.merged_in_f32(self.graph, &mut outputs);
            let op = Op::Formula { formula, is_origin: false };
            return Some(Node { op, inputs, outputs, ..group.members.pop()? });
        }
        group.members.pop()
    }
}

/// `row_sums` is the backend's operator for a formula that is summed along rows, if it has one.
pub fn fuse_formulas<L: Layer>(graph: &mut Graph<L>, row_sums: Option<&'static str>) {
    let (reads, makers) = (graph.read_counts(), vec![None; graph.specs.len()]);
    let nodes = std::mem::take(&mut graph.nodes);
    let mut fusion = Fusion { row_sums, graph, reads, groups: Vec::new(), makers, barrier: 0 };
    nodes.into_iter().for_each(|node| fusion.push(node));
    let groups = std::mem::take(&mut fusion.groups).into_iter().flatten();
    graph.nodes = groups.filter_map(|group| fusion.node(group)).collect();
}
