//! Finds the nodes of an attention: all that make, change or use its scores, in both passes.

use std::collections::{BTreeMap, HashSet};

use remx_nn_spec as spec;
use remx_passes::{Entry, Graph, NodeId};
use remx_sdk::optimizer::Traits;
use remx_sdk::{DType, axis_index};

use super::folding::Folding;
use super::is_f32;
use super::moves::{broadcast, is_reshape};
use super::product::Product;

/// Limits that keep the search linear: the nodes of one attention, and those among them in one pass.
const MOST_MEMBERS: usize = 64;
const MOST_BETWEEN: usize = 1024;
const WIDEST_HEAD: usize = 512;

#[derive(Clone, Copy)]
pub enum Role {
    /// A product that makes scores.
    Scores(Product),
    Reshape,
    Formula,
    Softmax {
        factor: f32,
    },
    SoftmaxGradient {
        factor: f32,
    },
    /// A product with scores on this side.
    Mix(Product, usize),
}

/// The role of a node that can work on some rows of scores at a time.
pub fn row_role(graph: &Graph, id: NodeId) -> Option<Role> {
    let node = &graph[id];
    let out = graph.spec(graph.outputs_of(id).next().filter(|&it| is_f32(graph, it))?);
    let is_last =
        |axis| axis_index(axis, out.shape().len()).is_ok_and(|it| it + 1 == out.shape().len());
    if is_reshape(graph, id) {
        Some(Role::Reshape)
    } else if let Some(params) = node.call_of::<spec::Softmax>("softmax") {
        let factor = params.temperature.unwrap_or(1.0).recip() as f32;
        (is_last(params.axis) && is_f32(graph, node.inputs[0])).then_some(Role::Softmax { factor })
    } else if let Some(params) = node.call_of::<spec::SoftmaxGradient>("_softmax_gradient") {
        is_last(params.axis).then_some(Role::SoftmaxGradient { factor: params.factor as f32 })
    } else {
        let formula = node.formula().filter(|_| !node.is_barrier())?;
        let fits = formula.results().len() == node.outputs.len()
            && formula.input_count() <= node.inputs.len()
            && graph.outputs_of(id).all(|it| graph.spec(it) == out && out.dtype() == DType::F32)
            && node
                .inputs
                .iter()
                .all(|&it| broadcast(graph.spec(it).shape(), out.shape()).is_some());
        fits.then_some(Role::Formula)
    }
}

pub struct Attention {
    /// The matrices, the queries and the keys.
    pub shape: [usize; 3],
    pub members: BTreeMap<NodeId, Role>,
}

impl Attention {
    pub fn is_scores(&self, entry: Entry) -> bool {
        self.members.get(&entry.node).is_some_and(|role| !matches!(role, Role::Mix(..)))
    }

    /// Separate products are faster if heads are very wide, or if there are many keys and too few
    /// queries to share among threads.
    fn pays(&self) -> bool {
        let [count, queries, keys] = self.shape;
        let width = |role: &Role| match role {
            Role::Scores(it) => it.stored[0][1] * it.stored[0][2] / queries,
            Role::Mix(it, side) => it.result[2 - side],
            _ => 0,
        };
        let widest = self.members.values().map(width).max().unwrap_or(0);
        widest <= WIDEST_HEAD
            && (count >= 4 || count * queries >= 768 || queries * keys * widest <= 1 << 22)
    }

    /// The members between one barrier and the next, for each such stretch.
    pub fn passes(&self, phases: &[usize]) -> Vec<Vec<NodeId>> {
        let members: Vec<NodeId> = self.members.keys().copied().collect();
        members.chunk_by(|a, b| phases[a.0] == phases[b.0]).map(<[_]>::to_vec).collect()
    }
}

pub struct Search<'a> {
    folding: &'a Folding<'a>,
    /// For a node whose outputs are scores: its role, and their shape.
    makers: Vec<Option<(Role, [usize; 3])>>,
}

impl<'a> Search<'a> {
    pub fn new(folding: &'a Folding<'a>) -> Self {
        let (graph, mut makers) = (folding.graph, Vec::<Option<(Role, [usize; 3])>>::new());
        for id in graph.ids() {
            let follows = || {
                let out = graph.spec(graph.outputs_of(id).next()?);
                let shapes = graph[id].inputs.iter().filter_map(|it| Some(makers[it.node.0]?.1));
                let mut shapes = shapes.filter(|it| it.iter().product::<usize>() == out.size());
                let (shape, role) = (shapes.next()?, row_role(graph, id)?);
                let has_rows = matches!(role, Role::Reshape | Role::Formula)
                    || out.shape().ends_with(&shape[2..]);
                (has_rows && shapes.all(|other| other == shape)).then_some((role, shape))
            };
            let maker =
                Product::of(graph, id).map(|it| (Role::Scores(it), it.result)).or_else(follows);
            makers.push(maker);
        }
        Self { folding, makers }
    }

    /// Those whose nodes in each pass can become one.
    pub fn attentions(&self, phases: &[usize]) -> Vec<Attention> {
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        for id in self.folding.graph.ids() {
            if let Some((Role::Softmax { .. }, shape)) = self.makers[id.0]
                && !seen.contains(&id)
                && let Some(attention) = self.around(id, shape)
                && attention.members.keys().all(|member| !seen.contains(member))
            {
                seen.extend(attention.members.keys().copied());
                found.push(attention);
            }
        }
        found.retain(|it| it.passes(phases).iter().all(|pass| self.can_join(it, pass, &seen)));
        found
    }

    fn around(&self, softmax: NodeId, shape: [usize; 3]) -> Option<Attention> {
        let (graph, mut members, mut open) = (self.folding.graph, BTreeMap::new(), vec![softmax]);
        let mut mixes = Vec::new();
        while let Some(id) = open.pop() {
            let Some((role, _)) = self.makers[id.0].filter(|(_, own)| *own == shape) else {
                continue;
            };
            if members.insert(id, role).is_some() {
                continue;
            }
            let readers = &self.folding.readers[id.0];
            (members.len() + readers.len() <= MOST_MEMBERS).then_some(())?;
            if !matches!(role, Role::Scores(_)) {
                open.extend(graph[id].inputs.iter().map(|input| input.node));
            }
            for &reader in readers {
                match self.makers[reader.0] {
                    Some((Role::Scores(product), _)) => mixes.push(product),
                    _ => open.push(reader),
                }
            }
        }
        let mut attention = Attention { shape, members };
        let mut roles = Vec::new();
        for product in mixes {
            let sides = product.factors.map(|factor| attention.is_scores(factor));
            let side = usize::from(sides[1]);
            let fits = sides != [true; 2] && !attention.members.contains_key(&product.id);
            (fits && product.stored[side] == shape).then_some(())?;
            roles.push((product.id, Role::Mix(product, side)));
        }
        let is_used = !roles.is_empty();
        attention.members.extend(roles);
        // The backward pass reads the operands again.
        let mut inputs = attention.members.keys().flat_map(|&id| &graph[id].inputs);
        (is_used && attention.pays() && inputs.all(|&it| self.folding.is_stable(it)))
            .then_some(attention)
    }

    /// Whether the nodes of one pass can all run at the place of the last. Nothing before that may
    /// take a result of theirs to a member of `any` attention, or would draw its random numbers later.
    fn can_join(&self, attention: &Attention, pass: &[NodeId], any: &HashSet<NodeId>) -> bool {
        let (graph, first, last) = (self.folding.graph, pass[0].0, pass[pass.len() - 1].0);
        let (mut waiting, mut has_waited) = (HashSet::<NodeId>::new(), false);
        let is_own = |id: NodeId| id.0 >= first && attention.members.contains_key(&id);
        let allows = |id: NodeId| {
            let is_result =
                |it: &Entry| is_own(it.node) && !(is_own(id) && attention.is_scores(*it));
            let waits =
                graph[id].inputs.iter().any(|it| is_result(it) || waiting.contains(&it.node));
            has_waited |= waits;
            waiting.extend(waits.then_some(id));
            !(waits && any.contains(&id) || has_waited && graph[id].traits().has(Traits::RANDOM))
        };
        last - first <= MOST_BETWEEN && (first..=last).map(NodeId).all(allows)
    }
}
