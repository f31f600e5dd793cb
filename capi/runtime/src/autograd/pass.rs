//! One walk back over the tape.

use std::collections::{BTreeMap, btree_map};
use std::sync::Arc;

use remx_abi::{Device, Result, ensure, error, role};
use rustc_hash::{FxHashMap, FxHashSet};

use super::backward::{Head, fit};
use super::record::{link, replay};
use super::tape::{Key, Kind, Origin, Rule};
use super::{Entry, Operation, Request, TapeNode, Tracked};
use crate::array::Array;
use crate::caller::Caller;
use crate::graph::{Source, no_second_derivative};
use crate::{eager, mode};

pub(super) struct Pass {
    /// The nodes between the heads and the variables, by number.
    pub nodes: BTreeMap<u64, Arc<TapeNode>>,
    /// The parts of each output's gradient that have arrived, summed.
    pub totals: FxHashMap<Key, Tracked>,
    /// The values whose gradients the caller takes from `totals`.
    asked: FxHashSet<Key>,
    /// The variables whose buffer can take their one part as it is computed.
    direct: FxHashSet<u64>,
    retain: bool,
    create_graph: bool,
}

const RELEASED: &str = "To go through a graph twice, pass retain_graph=True to the first backward";

impl Pass {
    pub fn start(
        heads: &[Head],
        retain: bool,
        create_graph: bool,
        only: Option<&[Key]>,
    ) -> Result<Self> {
        let entry = |(output, _): &Head| {
            output.tracked()?.entry.ok_or_else(|| error!("cannot differentiate an array that is not in a computational graph. Compute it under autograd.record(). {RELEASED}"))
        };
        let entries = heads.iter().map(entry).collect::<Result<Vec<_>>>()?;
        let nodes = reachable(&entries, only)?;
        ensure!(
            only.is_some() || !nodes.is_empty(),
            "no input of the computational graph requires a gradient; call attach_grad first"
        );
        let mut pass = Self {
            nodes,
            totals: Default::default(),
            asked: only.unwrap_or_default().iter().copied().collect(),
            direct: Default::default(),
            retain,
            create_graph,
        };
        for (&(output, given), entry) in heads.iter().zip(&entries) {
            let output = output.array()?;
            let head = match given.filter(|given| given.get().is_some()) {
                Some(given) => {
                    let given = given.operand(create_graph)?;
                    let caller = pass.caller(given.array.result_device());
                    fit(given, &output.spec(), caller)?
                }
                None => eager::filled(&output.spec(), 1.0, output.result_device())?.into(),
            };
            pass.add(entry, head)?;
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
            if let Rule::Recipe { saved, .. } = &operation.rule {
                read.extend(saved.arrays()?.iter().flatten().map(Array::alias_class));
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
            return Err(no_second_derivative(config.name()));
        }
        let key = to.key();
        if let Some(total) = self.totals.remove(&key) {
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
        super::tape::end_step();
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
            let operation = if self.retain { node.operation() } else { node.release() };
            let operation = operation
                .ok_or_else(|| error!("another thread has freed the graph. {RELEASED}"))?;
            // Once released, the saved arrays are ours alone, to overwrite or free as we go.
            self.step(&node, Arc::unwrap_or_clone(operation))?;
        }
        Ok(())
    }

    fn step(&mut self, node: &Arc<TapeNode>, operation: Operation) -> Result<()> {
        let Operation { inputs, origin, outputs, device, rule, .. } = operation;
        let program = match &origin {
            Origin::Cached { program, .. } => Some(program),
            _ => None,
        };
        let count = program.map_or(outputs.len(), |program| program.forward.graph.outputs.len());
        let mut heads: Vec<_> =
            (0..count).map(|index| self.take_total((node.number, index))).collect();
        if heads.iter().all(Option::is_none) {
            return Ok(());
        }
        let or_zeros = |head: Option<Tracked>, index: usize| {
            head.map_or_else(|| Array::zeros(&outputs[index], device).map(Tracked::from), Ok)
        };
        let (gradient, saved) = match rule {
            Rule::Recipe { gradient, saved } => {
                let (whole, has_head) = (gradient?, heads.iter().map(Option::is_some));
                let is_usual = has_head.clone().eq((0..count).map(|index| index < outputs.len()));
                match program.filter(|_| !is_usual) {
                    Some(program) => {
                        let part = program.gradient_from(&has_head.collect::<Vec<_>>())?;
                        (part.clone(), whole.select(saved, &part)?)
                    }
                    None => (whole, saved),
                }
            }
            Rule::Tap(tap) => {
                let gradient = or_zeros(heads[0].take(), 0)?;
                tap.keep(&gradient.array);
                return self.add_all(inputs.iter().map(Option::as_ref).zip([gradient]));
            }
            Rule::Callback(callback) => {
                ensure!(
                    !self.create_graph,
                    "higher-order gradients of a Function are not implemented"
                );
                let heads = heads.into_iter().zip(0..).map(|(head, index)| or_zeros(head, index));
                let heads = heads.map(|head| Ok(head?.array)).collect::<Result<_>>()?;
                let parts = callback.run(heads, device)?.into_iter().map(Tracked::from);
                return self.add_all(inputs.iter().map(Option::as_ref).zip(parts));
            }
        };
        let targets = || gradient.targets.iter().map(|&input| inputs[input].as_ref());
        if let Some(lost) = gradient.lost_results(&saved, |index| heads[index].is_some(), device) {
            return self.add_all(targets().zip(lost?.into_iter().map(Tracked::from)));
        }
        let operand = |(&source, array): (&Source, Option<Array>)| {
            let index = match source {
                Source::Head(index) => {
                    let head = heads[index].take().map(|head| saved.head(index, head));
                    return or_zeros(head.transpose()?, index);
                }
                Source::Input(index) | Source::Output(index) => index,
            };
            let array = array.expect("every source but a head is saved");
            let own = |index| Entry { node: node.clone(), index };
            let entry = match source {
                Source::Input(_) => inputs[index].clone(),
                _ if index < count => Some(own(index)),
                // Integers have no derivative, but any other hidden output may depend on the inputs.
                _ => array.dtype().is_float().then(|| own(Entry::HIDDEN)),
            };
            Ok(Tracked { array, entry })
        };
        let operands = gradient.sources.iter().zip(saved.arrays()?).map(operand);
        let operands = operands.collect::<Result<Vec<_>>>()?;
        drop(saved);

        let parts: Vec<Tracked> = if self.create_graph {
            // The gradient of a linear operator reads no input, yet has a derivative: zero.
            let is_unread = |&(index, _): &(usize, _)| {
                self.retain && !gradient.sources.contains(&Source::Input(index))
            };
            let unread: Vec<Entry> = inputs
                .iter()
                .enumerate()
                .filter(is_unread)
                .filter_map(|(_, input)| input.clone())
                .collect();
            let parts = replay(&gradient.recipe.graph, operands, self.caller(device))?.into_iter();
            parts.map(|part| link(part, &unread, mode::current())).collect::<Result<_>>()?
        } else {
            let buffer = |target: Option<&Entry>| {
                let variable = target
                    .filter(|target| self.direct.contains(&target.node.number))?
                    .node
                    .variable()?;
                variable.gradient.discard_contents();
                Some(variable.gradient.clone())
            };
            let buffers: Vec<_> = targets().map(buffer).collect();
            let arrays = operands.into_iter().map(|operand| operand.array).collect();
            gradient
                .recipe
                .plan()
                .run(arrays, &buffers, 0, device)?
                .into_iter()
                .map(Tracked::from)
                .collect()
        };
        self.add_all(targets().zip(parts))
    }

    fn add_all<'a>(
        &mut self,
        mut parts: impl Iterator<Item = (Option<&'a Entry>, Tracked)>,
    ) -> Result<()> {
        parts.try_for_each(|(target, part)| target.map_or(Ok(()), |target| self.add(target, part)))
    }
}

/// The nodes on a way from the heads to a variable that wants a gradient, or to one of `only`.
fn reachable(heads: &[Entry], only: Option<&[Key]>) -> Result<BTreeMap<u64, Arc<TapeNode>>> {
    let mut nodes = BTreeMap::new();
    let mut pending: Vec<_> =
        heads.iter().map(|head| head.node.clone()).filter(|node| node.needs_gradient()).collect();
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
