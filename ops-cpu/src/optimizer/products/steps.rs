//! Makes one pass of an attention a program. It computes again what it needs of an earlier pass.

use std::collections::{HashMap, HashSet};

use remx_passes::{Entry, Node, NodeId};
use remx_sdk::DType;
use remx_sdk::expr::{Formula, Primitive};

use super::folding::{Folding, Located};
use super::moves::broadcast;
use super::product::Product;
use super::scores::{Attention, Role, row_role};
use super::view::View;
use crate::attention::{Operand, Program, Step, Tile};
use crate::matrix::Batch;
use crate::operators::Json;

/// How many formulas before a mask are computed with the tile, so that the mask is not stored either.
const MOST_INLINED: usize = 8;

/// What one pass gives to other nodes.
pub struct Results {
    mixes: Vec<(Product, usize, Located)>,
    stored: Vec<Entry>,
}

impl Results {
    pub fn of(folding: &Folding, attention: &Attention, pass: &[NodeId]) -> Self {
        let (graph, mut mixes, mut stored) = (folding.graph, Vec::new(), Vec::new());
        for &id in pass {
            if let Role::Mix(product, side) = attention.members[&id] {
                mixes.push((product, side));
                continue;
            }
            let inner = attention.members.keys().flat_map(|&member| &graph[member].inputs);
            let inner_reads = |entry| inner.clone().filter(|&&input| input == entry).count();
            stored.extend(graph.outputs_of(id).filter(|&it| folding.reads[it] > inner_reads(it)));
        }
        let results: Vec<_> = mixes.iter().map(|(it, _)| (it.id.into(), it.result)).collect();
        let located = mixes.into_iter().zip(folding.destinations(&results));
        Self { mixes: located.map(|((product, side), out)| (product, side, out)).collect(), stored }
    }

    /// The old entries that the node's outputs stand for.
    pub fn entries(&self) -> Vec<Entry> {
        let all = self.mixes.iter().map(|(.., out)| out.entry).chain(self.stored.iter().copied());
        let mut seen = HashSet::new();
        all.filter(|&entry| seen.insert(entry)).collect()
    }

    /// None if an operand has a form that no step takes.
    pub fn node(&self, folding: &Folding, attention: &Attention) -> Option<Node> {
        let (inputs, steps, tiles) = Default::default();
        let mut builder = Builder { folding, attention, inputs, steps, tiles, count: 0 };
        let outputs = self.entries();
        let output = |entry| outputs.iter().position(|&it| it == entry);
        for &(product, side, ref out) in &self.mixes {
            let weights = builder.tile(product.factors[side], 0)?;
            // With the scores on the right, the transposed equation has them on the left.
            let is_flipped = side == 1;
            let right = product.factor(folding, 1 - side).transposed_if(is_flipped);
            let (alpha, right) = (right.factor * out.factor, builder.input(right));
            let Located { entry, batch, .. } = out.clone().transposed_if(is_flipped);
            let out = Batch { array: output(entry)?, ..batch };
            builder.steps.push(match product.is_transposed[side] == is_flipped {
                true => Step::Mix { weights, right, alpha, out },
                false => Step::MixTransposed { weights, right, alpha, out },
            });
        }
        for &entry in &self.stored {
            let from = builder.tile(entry, 0)?;
            builder.steps.push(Step::Store { from, output: output(entry)? });
        }
        let (Builder { inputs, mut steps, count, .. }, graph) = (builder, folding.graph);
        let tiles = reuse_tiles(&mut steps, count);
        let node = Node::new("_cpu_attention", "")
            .with_attr("program", Json(Program { shape: attention.shape, tiles, steps }))
            .with_attr("inputs", inputs.len())
            .with_attr("outputs", outputs.len());
        Some(node.with_inputs(inputs).with_outputs(outputs.iter().map(|&it| graph.spec(it))))
    }
}

struct Builder<'a> {
    folding: &'a Folding<'a>,
    attention: &'a Attention,
    inputs: Vec<Entry>,
    steps: Vec<Step>,
    /// Each value has a tile of its own here.
    tiles: HashMap<Entry, Tile>,
    count: usize,
}

impl Builder<'_> {
    fn input(&mut self, Located { entry, batch, .. }: Located) -> Batch {
        let array = self.inputs.iter().position(|&input| input == entry).unwrap_or_else(|| {
            self.inputs.push(entry);
            self.inputs.len() - 1
        });
        Batch { array, ..batch }
    }

    fn new_tile(&mut self) -> Tile {
        self.count += 1;
        self.count - 1
    }

    /// This `view` of an array, which has `columns` for each query.
    fn broadcast_input(&mut self, entry: Entry, view: View, columns: usize) -> Option<Batch> {
        let [count, queries, _] = self.attention.shape;
        let suits = |batch: &Batch| {
            queries == 1 && batch.steps[1] <= 1
                || [[columns, 1], [0, 1], [1, 0], [0, 0]].contains(&batch.steps)
        };
        let located = self.folding.source(entry, view, [count, queries, columns], false, suits)?;
        self.folding.is_stable(located.entry).then(|| self.input(located))
    }

    /// An input of a formula whose results have this shape.
    fn operand(&mut self, entry: Entry, shape: &[usize], depth: usize) -> Option<Operand> {
        let (graph, own) = (self.folding.graph, self.folding.graph.spec(entry));
        if self.attention.is_scores(entry) {
            return self.tile(entry, depth).map(Operand::Tile);
        }
        let is_inlined = own.shape() == shape
            && depth < MOST_INLINED
            && self.folding.reads[entry] == 1
            && !self.folding.written.contains(&entry)
            && graph[entry.node].outputs.len() == 1
            && graph[entry.node].inputs.iter().all(|&it| !self.attention.is_scores(it))
            && matches!(row_role(graph, entry.node), Some(Role::Formula));
        if is_inlined {
            return self.formula(entry.node, depth + 1).map(|to| Operand::Tile(to[0]));
        }
        let view = broadcast(own.shape(), shape)?;
        self.broadcast_input(entry, view, self.attention.shape[2]).map(Operand::Input)
    }

    fn formula(&mut self, id: NodeId, depth: usize) -> Option<Vec<Tile>> {
        let graph = self.folding.graph;
        let (formula, out) = (graph[id].formula()?, graph.spec(id));
        // An input that only gives the shape need not be computed. But it may widen the arithmetic.
        let is_needed = |&(index, &input): &(usize, &Entry)| {
            let mut reads =
                formula.terms().iter().filter(|term| term.primitive == Primitive::INPUT);
            reads.any(|term| term.operands[0] as usize == index)
                || graph.dtype(input) != Some(DType::F32)
        };
        let needed: Vec<_> = graph[id].inputs.iter().enumerate().filter(is_needed).collect();
        let types: Vec<DType> = needed.iter().map(|&(_, &it)| graph.spec(it).dtype()).collect();
        let formula = Formula::trace(&types, |given| {
            let mut all = vec![0.into(); graph[id].inputs.len()];
            needed.iter().zip(given).for_each(|(&(index, _), &value)| all[index] = value);
            formula.apply(&all)
        });
        let operands = needed.iter().map(|&(_, &input)| self.operand(input, out.shape(), depth));
        let operands = operands.collect::<Option<_>>()?;
        let to: Vec<Tile> = graph.outputs_of(id).map(|_| self.new_tile()).collect();
        self.steps.push(Step::Formula { formula: formula.to_string(), operands, to: to.clone() });
        Some(to)
    }

    /// Adds the steps that make these scores, unless they are there.
    fn tile(&mut self, entry: Entry, depth: usize) -> Option<Tile> {
        if let Some(&tile) = self.tiles.get(&entry) {
            return Some(tile);
        }
        let (folding, id) = (self.folding, entry.node);
        let (inputs, to) = (&folding.graph[id].inputs, self.new_tile());
        let step = match *self.attention.members.get(&id)? {
            Role::Mix(..) => return None,
            Role::Reshape => return self.tile(inputs[0], depth),
            Role::Formula => {
                let tiles = self.formula(id, depth)?;
                self.tiles.extend(folding.graph.outputs_of(id).zip(tiles));
                return self.tiles.get(&entry).copied();
            }
            Role::Scores(product) => {
                let [left, right] = [0, 1].map(|side| product.factor(folding, side));
                let alpha = left.factor * right.factor;
                Step::Scores { left: self.input(left), right: self.input(right), alpha, to }
            }
            Role::Softmax { factor } => {
                let lengths = match inputs.get(1) {
                    None => None,
                    Some(&it) => Some(self.broadcast_input(
                        it,
                        View::whole(folding.graph.spec(it).size()),
                        1,
                    )?),
                };
                Step::Softmax { scores: self.tile(inputs[0], depth)?, factor, lengths, to }
            }
            Role::SoftmaxGradient { factor } => {
                let [head, probabilities] =
                    [self.tile(inputs[0], depth)?, self.tile(inputs[1], depth)?];
                (head != probabilities).then_some(Step::SoftmaxGradient {
                    head,
                    probabilities,
                    factor,
                    to,
                })?
            }
        };
        self.steps.push(step);
        self.tiles.insert(entry, to);
        Some(to)
    }
}

/// The tiles that a step reads, and those that it writes.
fn tiles_of(step: &mut Step) -> [Vec<&mut Tile>; 2] {
    match step {
        Step::Scores { to, .. } => [vec![], vec![to]],
        Step::Formula { operands, to, .. } => {
            let read = operands.iter_mut().filter_map(|operand| match operand {
                Operand::Tile(tile) => Some(tile),
                Operand::Input(_) => None,
            });
            [read.collect(), to.iter_mut().collect()]
        }
        Step::Softmax { scores, to, .. } => [vec![scores], vec![to]],
        Step::SoftmaxGradient { head, probabilities, to, .. } => {
            [vec![head, probabilities], vec![to]]
        }
        Step::Mix { weights: from, .. }
        | Step::MixTransposed { weights: from, .. }
        | Step::Store { from, .. } => [vec![from], vec![]],
    }
}

/// Gives each of `count` values the tile of one that is no longer read, and returns how many are needed.
fn reuse_tiles(steps: &mut [Step], count: usize) -> usize {
    let mut last_use = vec![0; count];
    for (index, step) in steps.iter_mut().enumerate() {
        tiles_of(step).into_iter().flatten().for_each(|value| last_use[*value] = index);
    }
    // For each tile, the last step that uses its present value.
    let (mut busy_until, mut places) = (Vec::<usize>::new(), vec![0; count]);
    for (index, step) in steps.iter_mut().enumerate() {
        let [read, written] = tiles_of(step);
        read.into_iter().for_each(|value| *value = places[*value]);
        for value in written {
            let free = busy_until.iter().position(|&end| end < index).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(free + 1), 0);
            (busy_until[free], places[*value]) = (last_use[*value], free);
            *value = free;
        }
    }
    busy_until.len()
}
