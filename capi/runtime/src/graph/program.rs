//! A graph compiled for one use, and the backward passes that are asked of it.

use std::sync::Arc;

use remx_abi::{Mode, Result, Spec, StorageKind, Traits};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::differentiate::Joint;
use super::roots::Roots;
use super::{Gradient, Graph, Node, Passes, Recipe, Source, Value, differentiate};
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
    /// Not optimized. After its own outputs come the other roots.
    pub graph: Graph,
    pub outputs: Vec<Spec>,
    pub options: Options,
    /// None if no input wants a gradient.
    pub roots: Option<Roots>,
    storage: Vec<StorageKind>,
    wanted: Vec<bool>,
    passes: Mutex<Option<Arc<Passes>>>,
}

impl Program {
    pub fn compile(graph: Graph, usage: Usage, options: Options) -> Result<Arc<Self>> {
        let (storage, wanted): (Vec<_>, Vec<_>) = usage.into_iter().unzip();
        let is_differentiated = wanted.contains(&true);
        let mut graph = if is_differentiated { graph.differentiable() } else { graph };
        graph.prune();
        move_updates_last(&mut graph);
        let outputs = graph.specs_of(&graph.outputs);
        let find = || Roots::find(&mut graph, &wanted, options.visible, options.mode);
        let ((roots, joint), passes) = (is_differentiated.then(find).unzip(), Mutex::default());
        let program = Self { graph, outputs, options, roots, storage, wanted, passes };
        let has_head = program.expected_heads();
        let joint = joint.flatten().filter(|joint| joint.heads.iter().all(|&head| has_head[head]));
        program.compile_passes(has_head, joint).map(|_| program.into())
    }

    /// For each output of `graph`, whether it depends on an input that wants a gradient.
    pub fn flows(&self) -> &[bool] {
        self.roots.as_ref().map_or(&[], |roots| &roots.flows)
    }

    fn expected_heads(&self) -> Vec<bool> {
        let seen = self.options.heads.lock();
        let is_seen = |index| seen.as_ref().is_none_or(|seen| seen.get(index) == Some(&true));
        let expects = |(index, &flows)| flows && index < self.options.visible && is_seen(index);
        self.flows().iter().enumerate().map(expects).collect()
    }

    /// For the head gradients that backward passes have had so far.
    pub fn passes(&self) -> Result<Arc<Passes>> {
        let (has_head, known) = (self.expected_heads(), self.passes.lock().clone());
        let known = known.filter(|known| known.has_head == has_head);
        known.map_or_else(|| self.compile_passes(has_head, None), Ok)
    }

    fn compile_passes(&self, has_head: Vec<bool>, joint: Option<Joint>) -> Result<Arc<Passes>> {
        let Self { graph, storage, wanted, options, .. } = self;
        // If only the backward pass fails, `gradient` finds that out again.
        let both = || {
            let joint =
                joint.or_else(|| differentiate(graph, wanted, &has_head, options.mode).ok())?;
            Passes::both(graph, joint, storage, options.recomputes).ok()
        };
        let both = has_head.contains(&true).then(both).flatten();
        let passes = both.map_or_else(|| Passes::forward_only(graph, storage), Ok)?;
        let passes = Arc::new(Passes { has_head, ..passes });
        let former = self.passes.lock().replace(passes.clone());
        drop(former);
        Ok(passes)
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
        for &source in self.roots.iter().flat_map(|roots| &roots.gradient.sources) {
            let Source::Output(index) = source else { continue };
            known.insert(self.graph.outputs[index], source);
        }
        known.extend(joint.sources());
        let is_fixed = self.graph.flags(&self.graph.unrepeatable_values());
        let (pass, read) = joint.consistent_pass(&is_fixed, |value| known.contains_key(&value));
        let sources =
            read.iter().map(|value| known.get(value).copied().ok_or_else(Source::unsaved));
        let sources = sources.collect::<Result<_>>()?;
        let gradient = Gradient::new(Recipe::new(pass), sources, joint.targets, joint.labels);
        Ok(passes.others.lock().entry(key).or_insert(Arc::new(gradient)).clone())
    }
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
