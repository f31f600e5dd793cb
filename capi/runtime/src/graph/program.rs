//! A graph compiled for one use: differentiate, optimize both passes, keep or recompute, split, plan.

use std::sync::Arc;

use remx_abi::{Error, Mode, Result, Spec, StorageKind, Traits};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::differentiate::{Dependence, Joint};
use super::replay::Replays;
use super::{Gradient, Graph, Node, Plan, Recipe, Source, Value, differentiate};
use crate::base::Mutex;

/// For each input, its storage and whether it wants a gradient.
pub(crate) type Usage = SmallVec<[(StorageKind, bool); 6]>;

/// For the first outputs, whether a backward pass has yet had a head gradient for it. Until there has
/// been one, all are expected. A symbol's programs share it.
pub(crate) type HeadsSeen = Mutex<Option<Vec<bool>>>;

pub(crate) struct Options {
    pub mode: Mode,
    /// How many of the outputs can be given a head gradient.
    pub visible: usize,
    /// Whether to recompute all through the graph, and not only where nodes ask for it.
    pub recomputes: bool,
    pub heads: Arc<HeadsSeen>,
}

pub(crate) struct Program {
    /// Not optimized. After its own outputs come the values that no backward pass could compute again.
    pub graph: Graph,
    pub outputs: Vec<Spec>,
    /// For each output of `graph`, whether it depends on an input that wants a gradient.
    pub flows: Vec<bool>,
    pub options: Options,
    storage: Vec<StorageKind>,
    wanted: Vec<bool>,
    /// The backward pass from all heads that starts from the least: inputs and outputs of `graph`.
    /// Whatever gradient is asked for later follows from its sources. None if no input wants one.
    pub roots: Option<Arc<Gradient>>,
    /// Why there is no gradient from all heads. It waits until somebody asks for one.
    pub error: Option<Error>,
    passes: Mutex<Option<Arc<Passes>>>,
}

/// A forward pass, and the backward pass that it was optimized with.
pub(crate) struct Passes {
    /// Gives the outputs of [`Program::graph`], and then the values that `backward` needs.
    pub forward: Plan,
    pub replays: Replays,
    pub backward: Option<Arc<Gradient>>,
    pub output_storage: Vec<StorageKind>,
    /// For each input.
    pub gradient_storage: Vec<StorageKind>,
    has_head: Vec<bool>,
    /// The values of [`Program::graph`] that `backward` has saved as they are.
    saved: FxHashMap<Value, Source>,
    /// By which outputs have a head gradient, and whether it is recorded.
    others: Mutex<FxHashMap<(Vec<bool>, bool), Arc<Gradient>>>,
}

impl Program {
    pub fn compile(graph: &Graph, usage: Usage, options: Options) -> Result<Arc<Self>> {
        let (storage, wanted): (Vec<_>, Vec<_>) = usage.into_iter().unzip();
        let is_differentiated = wanted.contains(&true);
        let mut graph = if is_differentiated { graph.differentiable() } else { graph.clone() };
        graph.prune();
        move_updates_last(&mut graph);
        let (outputs, (flows, roots, error, passes)) =
            (graph.specs_of(&graph.outputs), Default::default());
        let mut program =
            Self { graph, outputs, flows, options, storage, wanted, roots, error, passes };
        let joint = is_differentiated.then(|| program.find_roots()).flatten();
        let has_head = program.expected_heads();
        let joint = joint.filter(|joint| joint.heads.iter().all(|&head| has_head[head]));
        program.passes = Some(program.compile_passes(has_head, joint)?).into();
        Ok(Arc::new(program))
    }

    /// Returns the joint graph for all heads, if there is one.
    fn find_roots(&mut self) -> Option<Joint> {
        let (graph, own_count) = (&mut self.graph, self.outputs.len());
        let (is_mutated, dependence) = (graph.mutated_values(), graph.dependence(&self.wanted));
        let flows = |(index, &value): (usize, &Value)| match dependence[value] {
            Dependence::Hidden => index >= self.options.visible,
            dependence => dependence == Dependence::Visible,
        };
        let has_head: Vec<bool> = graph.outputs.iter().enumerate().map(flows).collect();
        let unrepeatable = graph.nodes.iter().filter(|node| !node.is_repeatable(&is_mutated));
        let unrepeatable: Vec<Value> = unrepeatable.flat_map(|it| &it.outputs).copied().collect();
        let is_root = graph.flags(unrepeatable.iter().chain(&graph.outputs));
        let all_heads = &has_head[..self.options.visible];
        let mut joint = differentiate(graph, &self.wanted, all_heads, self.options.mode)
            .inspect_err(|error| self.error = Some(error.clone()))
            .ok();
        let roots = match &joint {
            Some(joint) => {
                let (pass, read) = joint.backward_pass(|value| is_root[value]);
                let sources = keep(&read, joint.sources(), &mut graph.outputs);
                Gradient::new(
                    Recipe::new(pass),
                    sources,
                    joint.targets.clone(),
                    joint.labels.clone(),
                )
            }
            // Fewer heads may yet have a gradient, and nothing says what that will need.
            None => {
                let read = [graph.inputs(), graph.outputs.clone(), unrepeatable].concat();
                let inputs = (0..graph.input_count).map(|input| (input, Source::Input(input)));
                let sources = keep(&read, inputs.collect(), &mut graph.outputs);
                let targets = (0..graph.input_count).filter(|&input| self.wanted[input]).collect();
                Gradient::new(
                    Recipe::new(Graph::new(graph.specs_of(&read))),
                    sources,
                    targets,
                    vec![],
                )
            }
        };
        joint.iter_mut().for_each(|joint| joint.keep_outputs(&graph.outputs[own_count..]));
        self.flows = graph.outputs.iter().enumerate().map(flows).collect();
        self.roots = Some(Arc::new(roots));
        joint
    }

    fn expected_heads(&self) -> Vec<bool> {
        let seen = self.options.heads.lock();
        let is_seen = |index| seen.as_ref().is_none_or(|seen| seen.get(index) == Some(&true));
        let expects = |(index, &flows)| flows && index < self.options.visible && is_seen(index);
        self.flows.iter().enumerate().map(expects).collect()
    }

    /// For the head gradients that backward passes have had so far.
    pub fn passes(&self) -> Result<Arc<Passes>> {
        let (has_head, known) = (self.expected_heads(), self.passes.lock().clone());
        if let Some(known) = known.filter(|known| known.has_head == has_head) {
            return Ok(known);
        }
        let passes = self.compile_passes(has_head, None)?;
        let former = self.passes.lock().replace(passes.clone());
        drop(former);
        Ok(passes)
    }

    fn compile_passes(&self, has_head: Vec<bool>, joint: Option<Joint>) -> Result<Arc<Passes>> {
        let derive = || differentiate(&self.graph, &self.wanted, &has_head, self.options.mode).ok();
        let joint = has_head.contains(&true).then(|| joint.or_else(derive)).flatten();
        // If only the backward pass fails, `gradient` finds that out again.
        let both = joint.and_then(|it| Some((it.graph.optimized(&self.storage).ok()?, it)));
        let mut gradient_storage = vec![StorageKind::DENSE; self.storage.len()];
        let (forward, backward, saved, kinds);
        if let Some(((graph, places, storage), mut joint)) = both {
            let gradients = joint.targets.iter().zip(&joint.graph.outputs);
            gradients.for_each(|(&input, &value)| gradient_storage[input] = storage[value]);
            joint.graph = graph;
            joint.recompute(self.options.recomputes);
            let (before, between, _) = joint.split();
            let (pass, read) = joint.backward_pass(|_| true);
            let mut outputs = between.inputs.clone();
            let sources = keep(&read, joint.sources(), &mut outputs);
            forward = joint.graph.part(before, [&self.graph.inputs(), &outputs], |_| None).0;
            let by_place: FxHashMap<_, _> = read.iter().zip(&sources).collect();
            let find = |value| Some((value, **by_place.get(&places[value])?));
            (saved, kinds) = ((0..self.graph.specs.len()).filter_map(find).collect(), storage);
            let Joint { targets, labels, .. } = joint;
            backward =
                Some(Arc::new(Gradient::new(Recipe::optimized(pass), sources, targets, labels)));
        } else {
            (forward, _, kinds) = self.graph.optimized(&self.storage)?;
            (backward, saved) = Default::default();
        }
        Ok(Arc::new(Passes {
            output_storage: self.graph.outputs.iter().map(|&value| kinds[value]).collect(),
            forward: Plan::new(forward),
            replays: Replays::default(),
            others: Mutex::default(),
            backward,
            gradient_storage,
            has_head,
            saved,
        }))
    }

    /// The backward pass from some outputs of a run of `passes`. Zeros for the others would not do, since
    /// an infinite derivative turns them into NaN. A `plain` one is not optimized, and reads only inputs and
    /// outputs of the graph, so it can be recorded and differentiated again.
    pub fn gradient(
        &self,
        passes: &Passes,
        has_head: Vec<bool>,
        plain: bool,
    ) -> Result<Arc<Gradient>> {
        if !plain {
            let mut seen = self.options.heads.lock();
            let seen = seen.get_or_insert_default();
            seen.resize(self.options.visible, false);
            seen.iter_mut().zip(&has_head).for_each(|(seen, has_head)| *seen |= has_head);
        }
        if let Some(own) =
            passes.backward.as_ref().filter(|_| !plain && has_head == passes.has_head)
        {
            return Ok(own.clone());
        }
        let key = (has_head, plain);
        if let Some(known) = passes.others.lock().get(&key) {
            return Ok(known.clone());
        }
        let joint = differentiate(&self.graph, &self.wanted, &key.0, self.options.mode)?;
        let mut known = if plain { FxHashMap::default() } else { passes.saved.clone() };
        for &source in self.roots.iter().flat_map(|roots| &roots.sources) {
            let Source::Output(index) = source else { continue };
            known.insert(self.graph.outputs[index], source);
        }
        known.extend(joint.sources());
        let is_mutated = self.graph.mutated_values();
        let unrepeatable = self.graph.nodes.iter().filter(|node| !node.is_repeatable(&is_mutated));
        let is_lost = self.graph.flags(unrepeatable.flat_map(|node| &node.outputs));
        let (pass, read) =
            joint.backward_pass(|value| known.contains_key(&value) || is_lost[value]);
        let sources =
            read.iter().map(|value| known.get(value).copied().ok_or_else(Source::unsaved));
        let sources = sources.collect::<Result<_>>()?;
        let gradient = Gradient::new(Recipe::new(pass), sources, joint.targets, joint.labels);
        Ok(passes.others.lock().entry(key).or_insert(Arc::new(gradient)).clone())
    }
}

/// The sources of some values. One that is not `known` is among the `outputs`, or is added to them.
fn keep(read: &[Value], known: FxHashMap<Value, Source>, outputs: &mut Vec<Value>) -> Vec<Source> {
    let mut places: FxHashMap<Value, usize> = FxHashMap::default();
    outputs.iter().enumerate().for_each(|(place, &value)| _ = places.entry(value).or_insert(place));
    let source = |value: &Value| {
        known.get(value).copied().unwrap_or_else(|| {
            Source::Output(*places.entry(*value).or_insert_with(|| {
                outputs.push(*value);
                outputs.len() - 1
            }))
        })
    };
    read.iter().map(source).collect()
}

/// No optimizer moves a node past one that mutates an input. So the updates of running statistics
/// wait until something reads what they change, which is usually after the last layer.
fn move_updates_last(graph: &mut Graph) {
    let (mut waiting, mut changed) = (Vec::<Node>::new(), FxHashSet::<Value>::default());
    for node in std::mem::take(&mut graph.nodes) {
        if node.outputs.is_empty() && node.op().is_some_and(|op| !op.contains(Traits::REENTRANT)) {
            changed.extend(node.mutated());
            waiting.push(node);
            continue;
        }
        if node.has_effects() || node.inputs.iter().any(|value| changed.contains(value)) {
            graph.nodes.append(&mut waiting);
            changed = FxHashSet::default();
        }
        graph.nodes.push(node);
    }
    graph.nodes.append(&mut waiting);
}
