//! Plans a graph's memory, and runs it.
//!
//! A value is allocated when its node runs and goes back to the pool after its last reader. A
//! reshape shares its input's memory, and a kernel that works in place takes over a dying input.
//! A step with sparse operands chooses its kernel as an eager call does.
//! A run keeps nothing in the plan, so one plan serves many threads at once.

mod describe;
mod observed;

use std::sync::Arc;

use remx_abi::{Device, Result, Traits};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::constants::Constants;
use super::launch::launch;
use super::{Action, Graph, Node, Op, Value, assign, eager, observe};
use crate::array::Array;
use crate::engine::Launch;
use crate::operator::Handler;

struct Step {
    node: Node,
    /// Its first output is a view of its first input, and the kernel does not run.
    is_view: bool,
    unused: Vec<bool>,
    /// The values that nothing after this step needs.
    releases: Vec<Value>,
}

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
    value_count: usize,
    outputs: Vec<Value>,
    /// For each output, the value whose memory it has, unless an input or an earlier output has it.
    own_memory: Vec<Option<(Value, Accepts)>>,
    /// Counting steps from 1: when each input is last read, and when each other value is made.
    times: Vec<usize>,
    is_mutated: Vec<bool>,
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

        let mut needed_later: FxHashSet<Value> = graph.outputs.iter().copied().collect();
        for step in steps.iter_mut().rev() {
            let touched = step.node.inputs.iter().chain(&step.node.outputs).copied();
            step.releases = touched.filter(|&value| needed_later.insert(value)).collect();
        }
        let mut times = vec![0; value_count];
        for (time, Step { node, .. }) in (1..).zip(&steps) {
            let inputs = node
                .inputs
                .iter()
                .map(|&value| owners[value])
                .filter(|&owner| owner < graph.input_count);
            inputs.chain(node.outputs.iter().copied()).for_each(|value| times[value] = time);
        }
        let passed_on = graph
            .outputs
            .iter()
            .map(|&value| owners[value])
            .filter(|&owner| owner < graph.input_count);
        passed_on.for_each(|input| times[input] = usize::MAX);
        let mut claimed = FxHashSet::default();
        let own = |&value: &Value| {
            let owner = owners[value];
            (owner >= graph.input_count && claimed.insert(owner)).then_some((owner, accepts[owner]))
        };
        let own_memory = graph.outputs.iter().map(own).collect();
        Self {
            constants,
            steps,
            value_count,
            outputs: graph.outputs,
            own_memory,
            times,
            is_mutated,
        }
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
        if let Some(constants) = &self.constants {
            inputs.extend(constants.values(&inputs, device)?);
        }
        let needed_until = self.needed_until(&inputs, destinations);
        let mut values: Vec<Option<Array>> = inputs.into_iter().map(Some).collect();
        values.resize(self.value_count, None);
        for (destination, owner) in destinations.iter().zip(&self.own_memory) {
            if let (Some(destination), Some((owner, accepts))) = (destination, *owner)
                && (accepts == Accepts::Any
                    || accepts == Accepts::Dense && !destination.is_sparse())
                && needed_until
                    .get(&destination.alias_class())
                    .is_some_and(|&time| time <= self.times[owner])
            {
                values[owner] = Some(destination.clone());
            }
        }
        if observe::is_on() {
            self.run_observed(&mut values, private, device)?;
        } else {
            for step in &self.steps {
                step.run(&mut values, device)?;
                step.releases.iter().for_each(|&value| values[value] = None);
            }
        }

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

    /// For the memory of each destination, the last step that needs what it holds now.
    fn needed_until(
        &self,
        inputs: &[Array],
        destinations: &[Option<Array>],
    ) -> FxHashMap<usize, usize> {
        let mut until = FxHashMap::default();
        if destinations.is_empty() {
            return until;
        }
        for destination in destinations.iter().flatten() {
            // Destinations that may overlap are written at the end, in order.
            until
                .entry(destination.alias_class())
                .and_modify(|time| *time = usize::MAX)
                .or_insert(0);
        }
        for (input, &last_read) in inputs.iter().zip(&self.times) {
            until.entry(input.alias_class()).and_modify(|time| *time = last_read.max(*time));
        }
        until
    }
}

fn computed(values: &[Option<Array>], value: Value) -> &Array {
    values[value].as_ref().expect("a value is computed before it is read")
}

impl Step {
    fn run(&self, values: &mut [Option<Array>], device: Device) -> Result<()> {
        let Node { action, inputs, outputs, is_sparse, .. } = &self.node;
        let operands = || inputs.iter().map(|&value| computed(values, value));
        let (places, results) = match action {
            // A head gradient can be sparse unforeseen, and so can what follows from it.
            Action::Call(op) if *is_sparse || operands().any(Array::is_sparse) => {
                let view = |(&value, spec): (&Value, &remx_abi::Spec)| {
                    values[value].as_ref().map(|given| given.view(0, spec.shape())).transpose()
                };
                let given =
                    outputs.iter().zip(&op.outputs).map(view).collect::<Result<Vec<_>>>()?;
                (outputs, eager::run(op, operands(), &given, &self.unused, device)?)
            }
            Action::Call(op) => return self.run_dense(op, values, device),
            Action::Show(watch) => {
                let mut arrays: Vec<Array> = operands().cloned().collect();
                watch.show(&mut arrays);
                (inputs, arrays)
            }
            Action::Tap(_) | Action::HeadGradients => (outputs, operands().cloned().collect()),
        };
        places.iter().zip(results).for_each(|(&value, result)| values[value] = Some(result));
        Ok(())
    }

    fn run_dense(&self, op: &Arc<Op>, values: &mut [Option<Array>], device: Device) -> Result<()> {
        let Node { inputs, outputs, label, .. } = &self.node;
        if self.is_view {
            values[outputs[0]] = Some(computed(values, inputs[0]).view(0, op.outputs[0].shape())?);
            return Ok(());
        }
        for (&output, spec) in outputs.iter().zip(&op.outputs) {
            let reuse = |(index, input): (usize, &Value)| {
                let array = computed(values, *input);
                let suits = array.has_spec(spec)
                    && array.device() == device
                    && !op.config.mutates(index)
                    && self.releases.contains(input);
                suits.then(|| array.reuse())?
            };
            let spare = || inputs.iter().enumerate().find_map(reuse);
            values[output] = Some(match &values[output] {
                Some(destination) => destination.view(0, spec.shape())?,
                None => match op.works_in_place(Handler::Dense).then(spare).flatten() {
                    Some(input) => input,
                    None => {
                        Array::for_spec(spec, device).map_err(|error| op.config.blame(error))?
                    }
                },
            });
        }
        let [inputs, outputs] = &[inputs, outputs].map(|list| {
            list.iter().map(|&value| computed(values, value)).collect::<SmallVec<[&Array; 6]>>()
        });
        let _span = crate::profiler::span(op.config.name());
        let (unused, layer) = (&self.unused, label.layer.as_ref());
        launch(op, &Launch { handler: Handler::Dense, inputs, outputs, unused, layer })
    }
}
