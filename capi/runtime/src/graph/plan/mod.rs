//! Plans a graph's memory, and runs it.
//!
//! A value is allocated when its node runs and goes back to the pool after its last reader. A
//! reshape shares its input's memory, and a kernel that works in place takes over a dying input.
//! A step with sparse operands chooses its kernel as an eager call does.
//! A run keeps no value in the plan, so one plan serves many threads at once.

mod describe;
mod observed;
mod overlap;
mod stages;
mod step;

use std::sync::Arc;

use remx_abi::{Device, Result, Traits};
use rustc_hash::{FxHashMap, FxHashSet};

use self::overlap::{Order, Overlap};
use self::step::{Step, computed, set_releases};
use super::constants::Constants;
use super::{Action, Graph, Op, Value, assign, observe};
use crate::array::{Array, keep_nothing_derived};

/// Which destinations the step that makes an output can write straight to.
#[derive(Clone, Copy, PartialEq)]
enum Accepts {
    Dense,
    Any,
    None,
}

pub(crate) struct Plan {
    /// Gives the steps further inputs.
    constants: Option<Box<Constants>>,
    steps: Vec<Step>,
    input_count: usize,
    value_count: usize,
    /// For each value, the one whose memory it has.
    owners: Vec<Value>,
    outputs: Vec<Value>,
    /// For each output, the value whose memory it has, unless an input or an earlier output has it.
    own_memory: Vec<Option<(Value, Accepts)>>,
    /// From 1 on: when each input is last read, and when each other value is made.
    times: Vec<usize>,
    is_mutated: Vec<bool>,
    is_monitored: bool,
    overlap: Overlap,
}

impl Plan {
    /// For a graph that has been [optimized](Graph::optimized).
    pub(super) fn new(mut graph: Graph) -> Self {
        graph.prune();
        let constants = Constants::split_off(&mut graph).map(Box::new);
        let (used, value_count) = (graph.prune(), graph.specs.len());
        let is_mutated = graph.mutated_values();
        let is_read = graph.flags(graph.nodes.iter().flat_map(|node| &node.inputs));
        let mut owners: Vec<Value> = (0..value_count).collect();
        let mut accepts = vec![Accepts::Dense; value_count];
        let mut steps = Vec::new();
        for node in graph.nodes {
            let unused: Vec<bool> = node.outputs.iter().map(|&value| !used[value]).collect();
            let is_view = match (node.op(), &node.inputs[..], &node.outputs[..]) {
                (Some(op), &[input, ..], &[output, ..]) if op.config.has(Traits::SAME_BYTES) => {
                    let (from, to) = (&graph.specs[input], &graph.specs[output]);
                    (from.size(), from.dtype()) == (to.size(), to.dtype())
                        && !(node.is_sparse || is_mutated[input] || is_mutated[output])
                        && !unused[1..].contains(&false)
                }
                _ => false,
            };
            let aliases = if node.op().is_none() { usize::MAX } else { is_view.into() };
            let aliases = node.inputs.iter().zip(&node.outputs).take(aliases);
            aliases.for_each(|(&input, &output)| owners[output] = owners[input]);
            // A destination of another storage would change what later steps read.
            for &value in node.outputs.iter().filter(|_| node.is_sparse) {
                accepts[value] = if is_read[value] { Accepts::None } else { Accepts::Any };
            }
            steps.push(Step { node, is_view, unused, releases: Vec::new() });
        }

        set_releases(steps.iter_mut(), &graph.outputs);
        let mut claimed = FxHashSet::default();
        let own = |&value: &Value| {
            let owner = owners[value];
            (owner >= graph.input_count && claimed.insert(owner)).then_some((owner, accepts[owner]))
        };
        let own_memory = graph.outputs.iter().map(own).collect();
        let plan = Self {
            constants,
            is_monitored: steps.iter().any(|step| matches!(step.node.action, Action::Show(_))),
            steps,
            input_count: graph.input_count,
            value_count,
            owners,
            outputs: graph.outputs,
            own_memory,
            times: Vec::new(),
            is_mutated,
            overlap: Overlap::default(),
        };
        Self { times: plan.times_in(plan.steps.chunks(1)), ..plan }
    }

    /// [`Plan::times`], if the steps of each stage run together. Those read until all have written.
    fn times_in<'a>(&self, stages: impl Iterator<Item = &'a [Step]>) -> Vec<usize> {
        let input = |value: &Value| Some(self.owners[*value]).filter(|&it| it < self.input_count);
        let mut times = vec![0; self.value_count];
        for (start, stage) in (1..).step_by(2).zip(stages) {
            let end = start + usize::from(stage.len() > 1);
            for Step { node, .. } in stage {
                node.inputs.iter().filter_map(input).for_each(|input| times[input] = end);
                node.outputs.iter().for_each(|&value| times[value] = start);
            }
        }
        self.outputs.iter().filter_map(input).for_each(|input| times[input] = usize::MAX);
        times
    }

    /// Whether a run does nothing but queue the same work on a GPU.
    pub fn only_queues(&self) -> bool {
        let only_queues = |Step { node, is_view, .. }: &Step| {
            let queues = |op: &Arc<Op>| op.is_on_gpu && op.is_deterministic() && !node.is_sparse;
            *is_view || node.op().is_some_and(queues)
        };
        self.constants.is_none() && self.steps.iter().all(only_queues)
    }

    pub fn mutates(&self, input: usize) -> bool {
        self.is_mutated[input]
    }

    /// Computes the outputs. The first `private` share memory with no input and with none of the
    /// others, and those with a destination are written there. An input that is spare may be
    /// overwritten.
    pub fn run(
        &self,
        mut inputs: Vec<Array>,
        destinations: &[Option<Array>],
        private: usize,
        device: Device,
    ) -> Result<Vec<Array>> {
        // A monitor, as in calibration, costs more time than packing the weights anew.
        let _frugal = self.is_monitored.then(keep_nothing_derived);
        if let Some(constants) = &self.constants {
            inputs.extend(constants.values(&inputs, device)?);
        }
        let order = (!observe::is_on()).then(|| self.order(&inputs, device));
        let times = match order {
            Some(Order::Overlapped(schedule)) => &schedule.times,
            _ => &self.times,
        };
        let needed_until = needed_until(&inputs, times, destinations);
        let mut values: Vec<Option<Array>> = inputs.into_iter().map(Some).collect();
        values.resize(self.value_count, None);
        for (destination, owner) in destinations.iter().zip(&self.own_memory) {
            if let (Some(destination), Some((owner, accepts))) = (destination, *owner)
                && (accepts == Accepts::Any
                    || accepts == Accepts::Dense && !destination.is_sparse())
                && needed_until
                    .get(&destination.alias_class())
                    .is_some_and(|&time| time <= times[owner])
            {
                values[owner] = Some(destination.clone());
            }
        }
        match order {
            Some(Order::InTurn) => self.steps.iter().try_for_each(|it| it.run(&mut values, device)),
            Some(Order::Trial) => self.run_trial(&mut values, device),
            Some(Order::Overlapped(schedule)) => schedule.run(&mut values, device),
            None => self.run_observed(&mut values, private, device),
        }?;

        let destination = |index: usize| destinations.get(index).and_then(Option::as_ref);
        let collect = |(index, &value): (usize, &Value)| {
            let output = computed(&values, value);
            let must_be_private = match destination(index) {
                // Copying another output to its destination could overwrite this one.
                Some(_) => needed_until.contains_key(&output.alias_class()),
                None => index < private,
            };
            if must_be_private && self.own_memory[index].is_none() {
                output.duplicate()
            } else {
                Ok(output.clone())
            }
        };
        let mut outputs =
            self.outputs.iter().enumerate().map(collect).collect::<Result<Vec<_>>>()?;
        for (index, output) in outputs.iter_mut().enumerate() {
            if let Some(destination) =
                destination(index).filter(|destination| !destination.is_same(output))
            {
                assign(output, destination)?;
                *output = destination.clone();
            }
        }
        Ok(outputs)
    }
}

/// For the memory of each destination, the last step that needs what it holds now.
fn needed_until(
    inputs: &[Array],
    times: &[usize],
    destinations: &[Option<Array>],
) -> FxHashMap<usize, usize> {
    let mut until = FxHashMap::default();
    if destinations.is_empty() {
        return until;
    }
    for destination in destinations.iter().flatten() {
        // Destinations that may overlap are written at the end, in order.
        until.entry(destination.alias_class()).and_modify(|time| *time = usize::MAX).or_insert(0);
    }
    for (input, &last_read) in inputs.iter().zip(times) {
        until.entry(input.alias_class()).and_modify(|time| *time = last_read.max(*time));
    }
    until
}
