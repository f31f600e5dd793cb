//! One walk back over the tape.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use remx_abi::{Device, Result, ensure, error, role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::backward::fit;
use super::caller::{link, untracked};
use super::tape::{Key, Kind, Rule};
use super::{Caller, Entry, Operation, Origin, Request, TapeNode, Tracked};
use crate::array::Array;
use crate::base::mode;
use crate::graph::{Gradient, Label, Source, eager, observe};

/// An output, its place on the tape, and its gradient. None stands for ones.
pub(super) type Seed = (Array, Entry, Option<Tracked>);

/// What becomes of the operations that a pass goes through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Afterwards {
    Release,
    Retain,
    /// They stay, but see later writes, so that an optimizer's step need not copy the weights.
    Follow,
}

pub(super) struct Pass {
    /// The nodes between the heads and the variables, by number.
    pub nodes: BTreeMap<u64, Arc<TapeNode>>,
    /// The parts of each output's gradient that have arrived, summed.
    pub totals: FxHashMap<Key, Tracked>,
    /// The values whose gradients the caller takes from `totals`.
    asked: FxHashSet<Key>,
    /// The variables whose buffer can take their one part as it is computed.
    direct: FxHashSet<u64>,
    afterwards: Afterwards,
    create_graph: bool,
}

pub(super) const RELEASED: &str =
    "To go through a graph twice, pass retain_graph=True to the first backward";

impl Pass {
    pub fn start(
        seeds: Vec<Seed>,
        afterwards: Afterwards,
        create_graph: bool,
        only: Option<&[Key]>,
    ) -> Result<Self> {
        let nodes = reachable(&seeds, only)?;
        let asked = only.unwrap_or_default().iter().copied().collect();
        let (totals, direct) = Default::default();
        let mut pass = Self { nodes, totals, asked, direct, afterwards, create_graph };
        let mut read_heads = FxHashMap::default();
        for (output, entry, given) in seeds {
            let read = read_heads.entry(entry.node.number).or_insert_with(|| heads_read(&entry));
            let is_read = only.is_some()
                || create_graph
                || read.as_ref().is_none_or(|it| it.contains(&entry.index));
            // An executor's integers, such as a shape, have no gradient, but need something in its place.
            let counts = is_read || output.dtype().is_float() || afterwards != Afterwards::Follow;
            let (spec, device) = (output.spec(), output.result_device());
            let head = match given.filter(|_| counts) {
                Some(given) => {
                    let caller = pass.caller(given.array.result_device());
                    fit(given, &spec, caller)?
                }
                None if is_read => eager::filled(&spec, 1.0, device)?.into(),
                // A loss layer reads no head gradient, so an empty one will do.
                None => Array::allocate(&[0], spec.dtype(), device)?.into(),
            };
            pass.add(&entry, head)?;
        }
        Ok(pass)
    }

    /// Storing one gradient must not change a head gradient that another still needs.
    pub fn copy_heads_that_are_buffers(&mut self) -> Result<()> {
        let variables = self.nodes.values().filter_map(|node| node.variable());
        let buffers: FxHashSet<usize> = variables.map(|it| it.gradient.alias_class()).collect();
        for head in self.totals.values_mut().filter(|it| buffers.contains(&it.array.alias_class()))
        {
            head.array = head.array.duplicate()?;
        }
        Ok(())
    }

    /// A buffer is written early only if it gets one part, and nothing in the pass reads it.
    pub fn find_direct_buffers(&mut self) -> Result<()> {
        let mut parts: FxHashMap<u64, usize> =
            self.totals.keys().map(|&(number, _)| (number, 1)).collect();
        let mut read = FxHashSet::default();
        for operation in self.nodes.values().filter_map(|node| node.operation()) {
            operation
                .inputs
                .iter()
                .flatten()
                .for_each(|input| *parts.entry(input.node.number).or_default() += 1);
            for array in operation.rule.saved().iter().flat_map(|saved| saved.arrays()) {
                read.insert(array?.alias_class());
            }
        }
        let is_direct = |node: &&Arc<TapeNode>| {
            node.variable().is_some_and(|variable| {
                variable.request == Request::Write && read.insert(variable.gradient.alias_class())
            }) && parts.get(&node.number) == Some(&1)
        };
        self.direct = self.nodes.values().filter(is_direct).map(|node| node.number).collect();
        Ok(())
    }

    /// Runs the operator of a role, recorded if the pass is.
    pub fn apply(&self, role: &str, inputs: &[Tracked], output: Option<Array>) -> Result<Tracked> {
        self.caller(inputs[0].array.result_device()).call_role(role, inputs, output)
    }

    fn caller(&self, device: Device) -> Caller {
        Caller::for_gradients(device, self.create_graph)
    }

    fn add(&mut self, to: &Entry, mut part: Tracked) -> Result<()> {
        if !self.nodes.contains_key(&to.node.number) {
            return Ok(());
        }
        if let Kind::Unknown(error) = &to.node.kind {
            return Err(error.clone());
        }
        if to.index == Entry::HIDDEN
            && let Some(Origin::Operator(config)) =
                to.node.operation().as_ref().map(|it| &it.origin)
        {
            let operator = Some(config.name());
            return Err(Label { operator, order: 1, ..Label::default() }.no_derivative());
        }
        let key = to.key();
        let is_summed = |total: &Tracked| total.array.size() == part.array.size();
        if let Some(total) = self.totals.remove(&key).filter(is_summed) {
            let may_reuse = !total.array.is_sparse() && !self.create_graph;
            let output = may_reuse.then(|| total.array.reuse()).flatten();
            part = self.apply(role::SUM, &[total, part], output)?;
        }
        self.totals.insert(key, part);
        Ok(())
    }

    /// The whole gradient of an output, once all of its parts have arrived.
    fn take_total(&mut self, key: Key) -> Option<Tracked> {
        match self.asked.contains(&key) {
            true => self.totals.get(&key).cloned(),
            false => self.totals.remove(&key),
        }
    }

    pub fn run(&mut self) -> Result<()> {
        // What has led to an intermediate array that is asked for stays on the tape.
        let is_on_the_way = |operation: Arc<Operation>| {
            operation
                .inputs
                .iter()
                .flatten()
                .any(|input| self.nodes.contains_key(&input.node.number))
        };
        let is_operation = |node: &&Arc<TapeNode>| {
            matches!(node.kind, Kind::Operation(_)) && node.operation().is_none_or(is_on_the_way)
        };
        let operations: Vec<_> = self.nodes.values().filter(is_operation).cloned().collect();
        for node in operations.into_iter().rev() {
            let releases = self.afterwards == Afterwards::Release;
            let operation = if releases { node.release() } else { node.operation() };
            let operation = operation
                .ok_or_else(|| error!("another thread has freed the graph. {RELEASED}"))?;
            if self.afterwards == Afterwards::Follow {
                node.follow_writes();
            }
            // Once released, the saved arrays are ours alone, to overwrite or free as we go.
            self.step(&node, Arc::unwrap_or_clone(operation))?;
        }
        Ok(())
    }

    fn step(&mut self, node: &Arc<TapeNode>, operation: Operation) -> Result<()> {
        let Operation { inputs, outputs, device, rule, place, .. } = operation;
        let count = if let Rule::Program { program, .. } = &rule {
            program.flows().len()
        } else {
            outputs.len()
        };
        let mut heads: Vec<_> =
            (0..count).map(|index| self.take_total((node.number, index))).collect();
        if let Rule::Program { program, .. } = &rule {
            heads
                .iter_mut()
                .zip(program.flows())
                .for_each(|(it, flows)| drop(it.take_if(|_| !flows)));
        }
        if heads.iter().all(Option::is_none) {
            return Ok(());
        }
        let storages = heads.iter().flatten().map(|head| head.array.storage_id());
        let _step = observe::in_backward_step(place, storages);
        let or_zeros = |head: Option<Tracked>, index: usize| {
            head.map_or_else(|| Array::zeros(&outputs[index], device).map(Tracked::from), Ok)
        };
        let (gradient, saved) = match rule {
            Rule::Operator { gradient, saved } => (gradient?, saved),
            Rule::Program { program, passes, saved } => {
                let plain =
                    self.create_graph || heads.iter().flatten().any(|it| it.array.is_sparse());
                (
                    program.gradient(
                        &passes,
                        heads.iter().map(Option::is_some).collect(),
                        plain,
                    )?,
                    saved,
                )
            }
            Rule::Callback(callback) => {
                ensure!(!self.create_graph, "a Function has no second derivative");
                let heads = heads.into_iter().zip(0..).map(|(head, index)| or_zeros(head, index));
                let heads = heads.map(|head| Ok(head?.array)).collect::<Result<_>>()?;
                let parts = untracked(callback.run(heads, device)?);
                return self.add_all(inputs.iter().map(Option::as_ref).zip(parts));
            }
        };
        let targets = || gradient.targets.iter().map(|&input| inputs[input].as_ref());
        if let Some(lost) = gradient.lost_results(&saved, |index| heads[index].is_some(), device) {
            return self.add_all(targets().zip(untracked(lost?)));
        }
        let operand = |&source: &Source| {
            if let Source::Head(index) = source {
                let head = heads[index].take().map(|head| saved.head(index, head));
                return or_zeros(head.transpose()?, index);
            }
            let (array, own) = (saved.get(source)?, |index| Entry { node: node.clone(), index });
            let entry = match source {
                _ if !self.create_graph => None,
                Source::Input(index) => inputs[index].clone(),
                Source::Output(index) if index < count => Some(own(index)),
                // Integers have no derivative, but any other hidden output may depend on the inputs.
                _ => array.dtype().is_float().then(|| own(Entry::HIDDEN)),
            };
            Ok(Tracked { array, entry })
        };
        let operands = gradient.sources.iter().map(operand).collect::<Result<Vec<_>>>()?;
        drop(saved);
        if self.create_graph {
            return self
                .add_all(targets().zip(self.record(&gradient, &operands, &inputs, device)?));
        }
        let buffer = |(target, &value): (Option<&Entry>, &usize)| {
            let node = &target.filter(|target| self.direct.contains(&target.node.number))?.node;
            let buffer = &node.variable()?.gradient;
            buffer.discard_contents();
            buffer.has_spec(&gradient.recipe.graph.specs[value]).then(|| buffer.clone())
        };
        let buffers: Vec<_> = targets().zip(&gradient.recipe.graph.outputs).map(buffer).collect();
        let arrays = operands.into_iter().map(|operand| operand.array).collect();
        let parts = gradient.recipe.run(arrays, &buffers, 0, device)?;
        self.add_all(targets().zip(untracked(parts)))
    }

    /// Runs a gradient as a node of the tape. `inputs` are those of its forward pass.
    fn record(
        &self,
        gradient: &Gradient,
        operands: &[Tracked],
        inputs: &[Option<Entry>],
        device: Device,
    ) -> Result<Vec<Tracked>> {
        let (caller, count) = (self.caller(device), gradient.targets.len());
        let program =
            gradient.recipe.program(caller.usage(operands, |_| false), caller.mode, count)?;
        let parts = caller.run(&program, Origin::Graph, operands, &[])?;
        // The gradient of a linear operator reads no input, yet has a derivative: zero.
        let mut unread =
            if self.afterwards == Afterwards::Release { vec![] } else { inputs.to_vec() };
        for source in &gradient.sources {
            if let Source::Input(index) = *source {
                unread.get_mut(index).map(Option::take);
            }
        }
        let unread: Vec<Entry> = unread.into_iter().flatten().collect();
        parts.into_iter().map(|part| link(part, &unread, mode::current())).collect()
    }

    fn add_all<'a>(
        &mut self,
        mut parts: impl Iterator<Item = (Option<&'a Entry>, Tracked)>,
    ) -> Result<()> {
        parts.try_for_each(|(target, part)| target.map_or(Ok(()), |target| self.add(target, part)))
    }
}

/// The outputs of an entry's node whose gradients it reads, if that is known.
fn heads_read(entry: &Entry) -> Option<FxHashSet<usize>> {
    let head = |source: &Source| if let Source::Head(index) = source { Some(*index) } else { None };
    Some(entry.node.operation()?.rule.gradient()?.sources.iter().filter_map(head).collect())
}

/// The nodes on a way from the heads to a variable that wants a gradient, or to one of `only`.
fn reachable(seeds: &[Seed], only: Option<&[Key]>) -> Result<BTreeMap<u64, Arc<TapeNode>>> {
    let mut nodes = BTreeMap::new();
    let mut pending: Vec<_> =
        seeds.iter().map(|seed| seed.1.node.clone()).filter(|node| node.needs_gradient()).collect();
    let inputs_of = |node: &TapeNode| -> Vec<Arc<TapeNode>> {
        node.operation()
            .iter()
            .flat_map(|operation| operation.inputs.iter().flatten())
            .map(|input| input.node.clone())
            .collect()
    };
    while let Some(node) = pending.pop() {
        if let btree_map::Entry::Vacant(place) = nodes.entry(node.number) {
            ensure!(
                node.is_live(),
                "an earlier backward has freed a part of this graph. {RELEASED}"
            );
            pending.extend(inputs_of(&node));
            place.insert(node);
        }
    }
    if let Some(only) = only {
        // Inputs come before the nodes that read them.
        let mut leads: FxHashSet<u64> = only.iter().map(|&(number, _)| number).collect();
        nodes.retain(|&number, node| {
            let may_lead = matches!(node.kind, Kind::Unknown(_));
            if may_lead || inputs_of(node).iter().any(|input| leads.contains(&input.number)) {
                leads.insert(number);
            }
            leads.contains(&number)
        });
    }
    Ok(nodes)
}
