//! A library's operator as a remx operator.

use std::ffi::c_int;
use std::sync::{Arc, Mutex, PoisonError};

use remx_passes::Graph;
use remx_sdk::params::Attrs;
use remx_sdk::prelude::*;
use remx_sdk::subgraph::{SUBGRAPHS, Subgraph};
use remx_sdk::{Offers, Spec, StorageKind};

use crate::arguments::Pairs;
use crate::compute::{self, Direction, Operands, State, gpu_of};
use crate::entry_points::Function;
use crate::generators::Randomness;
use crate::library::Library;
use crate::registration::{Body, Registration};
use crate::rules::{MAX_PORTS, Rules};

/// The attribute in which a library expects a node's subgraph.
const SUBGRAPH_JSON: &str = "subgraph_sym_json";
/// How many inputs a graph pass has appended. The rules do not see those.
const EXTRA_INPUTS: &str = "__ext_extra_inputs__";

/// Offers the library's operator number `index`.
pub fn offer(library: &'static Library, index: c_int, offers: &mut Offers) -> Result<()> {
    let Registration { name, bodies, rules } = Registration::read(library, index)?;
    let doc = format!("An operator of the C++ library {}.", library.path.replace(['"', '\\'], "?"));
    let definition = Definition::new(name.leak()).doc(doc.leak()).inputs(["data[]: The inputs."]);
    if bodies.iter().all(Option::is_none) {
        let reason = error!("{} has it only for other devices than a CPU or a GPU", library.path);
        offers.unavailable_operator(definition, reason);
        return Ok(());
    }
    let randomness: &Randomness = Box::leak(Box::default());
    offers.operator_with(definition, move |attrs: &mut Attrs| {
        let mut pairs = attrs.rest();
        let subgraph = take_subgraph(&mut pairs)?;
        let inference = match (rules, subgraph) {
            (Some(rules), _) => Inference::Rules(Rules::new(library, rules, Pairs::new(&pairs)?)?),
            (None, Some(graph)) => Inference::Subgraph {
                inside: Subgraph::open(&graph.to_json())?,
                outputs: graph.outputs.len(),
            },
            (None, None) => bail!("it has no subgraph; its nodes are made by optimize_for"),
        };
        let (attrs, extra_inputs) = (Pairs::new(&pairs)?, extra_inputs(&pairs)?);
        let states = Mutex::default();
        Ok(Foreign { library, bodies, randomness, attrs, inference, extra_inputs, states })
    });
    Ok(())
}

/// Respells the host's list of subgraphs as the one that a library expects, and returns that.
fn take_subgraph(pairs: &mut Vec<(String, String)>) -> Result<Option<Graph>> {
    let Some((_, list)) = pairs.extract_if(.., |(key, _)| key == SUBGRAPHS).last() else {
        return Ok(None);
    };
    let first = remx_passes::subgraphs(&list)?.into_iter().next();
    pairs.extend(first.as_ref().map(|graph| (SUBGRAPH_JSON.into(), graph.to_json())));
    Ok(first)
}

fn extra_inputs(pairs: &[(String, String)]) -> Result<usize> {
    let Some((_, text)) = pairs.iter().find(|(key, _)| key == EXTRA_INPUTS) else { return Ok(0) };
    let count = text.parse().ok().filter(|&count| count <= MAX_PORTS);
    count.ok_or_else(|| error!("{EXTRA_INPUTS} cannot be '{text}'; expected a count"))
}

enum Inference {
    Rules(Rules),
    Subgraph { inside: Subgraph, outputs: usize },
}

struct Foreign {
    library: &'static Library,
    /// For the CPU and for a GPU.
    bodies: [Option<Body>; 2],
    randomness: &'static Randomness,
    attrs: Pairs,
    inference: Inference,
    extra_inputs: usize,
    states: Mutex<Vec<Arc<State>>>,
}

/// MXNet's names for the ports of an operator that names none.
fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count)
        .map(|index| if count == 1 { stem.into() } else { format!("{stem}{index}") })
        .collect()
}

impl Foreign {
    fn body(&self, is_on_gpu: bool) -> Result<Body> {
        let [cpu, gpu] = self.bodies;
        let missing = || error!("{} has it only for other devices than the CPU", self.library.path);
        gpu.filter(|_| is_on_gpu).or(cpu).ok_or_else(missing)
    }

    /// The node keeps its state from call to call, unless the inputs' shapes or types have changed
    /// or a backward pass still needs it.
    fn state(&self, create: Function, call: &Call) -> Result<Arc<State>> {
        let spec = |index| Spec::new(call.shape(In(index)), call.dtype(In(index)));
        let inputs: Vec<Spec> = (0..call.input_count()).map(spec).collect();
        let gpu = gpu_of(call)?;
        let mut states = self.states.lock().unwrap_or_else(PoisonError::into_inner);
        let is_idle = |state: &Arc<State>| Arc::strong_count(state) == 1;
        if let Some(idle) = states
            .iter()
            .find(|state| is_idle(state) && (&state.inputs, state.gpu) == (&inputs, gpu))
        {
            return Ok(idle.clone());
        }
        states.retain(|state| !is_idle(state));
        let state = Arc::new(State::create(self.library, create, &self.attrs, inputs, gpu)?);
        states.push(state.clone());
        Ok(state)
    }
}

#[operator]
impl Operator for Foreign {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        match &self.inference {
            Inference::Rules(rules) => {
                let names = numbered("data", rules.inputs);
                signature.set_inputs(&names);
                signature.set_outputs(numbered("output", rules.outputs));
                if rules.infers_storage() {
                    signature.makes_sparse();
                }
                for index in rules.mutated()? {
                    let name = usize::try_from(index).ok().and_then(|index| names.get(index));
                    let (path, count) = (&self.library.path, names.len());
                    signature.mutate(name.ok_or_else(|| {
                        error!("mutateInputs of {path} gave input {index}, but there are {count}")
                    })?);
                }
            }
            Inference::Subgraph { inside, outputs } => {
                inside.signature(signature);
                signature.set_outputs(numbered("output", *outputs));
            }
        }
        (0..self.extra_inputs).for_each(|index| signature.add_input(format!("extra{index}")));
        signature.random();
        if self.bodies.iter().any(|body| matches!(body, Some(Body::Stateful { .. }))) {
            signature.stateful();
        }
        if self.bodies[1].is_some() {
            signature.any_device();
        }
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        match &self.inference {
            Inference::Rules(rules) => rules.shapes(shapes),
            Inference::Subgraph { inside, .. } => inside.shapes(shapes),
        }
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        match &self.inference {
            Inference::Rules(rules) => rules.types(types),
            Inference::Subgraph { inside, .. } => inside.types(types),
        }
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        self.backward_storage(&inputs[..inputs.len() - self.extra_inputs], outputs)
    }

    fn backward_storage(
        &self,
        inputs: &[StorageKind],
        outputs: &mut [StorageKind],
    ) -> Result<bool> {
        match &self.inference {
            Inference::Rules(rules) => rules.storage(inputs, outputs),
            Inference::Subgraph { .. } => Ok(false),
        }
    }

    fn compute(&self, call: &Call) -> Result<()> {
        if let Inference::Rules(rules) = &self.inference {
            rules.check_storage(call)?;
        }
        self.randomness.forward(call, |generators| {
            let operands = Operands::new(call, Direction::Forward, generators)?;
            match self.body(operands.gpu.is_some())? {
                Body::Stateless { forward, .. } => {
                    compute::run(self.library, forward, &self.attrs, operands)
                }
                Body::Stateful { create } => {
                    let state = self.state(create, call)?;
                    state.run(operands)?;
                    call.save_state(state)
                }
            }
        })
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        if let Body::Stateless { backward: None, .. } = self.body(g.is_on_gpu())? {
            bail!("it has no gradient: {} sets no Backward for this device", self.library.path);
        }
        Ok(g.kernel([g.output_grads(), g.inputs(), g.outputs()].concat()))
    }

    fn backward(&self, call: &Call) -> Result<()> {
        self.randomness.backward(|generators| {
            let operands = Operands::new(call, Direction::Backward, generators)?;
            match self.body(operands.gpu.is_some())? {
                Body::Stateless { backward, .. } => {
                    let backward = backward.ok_or_else(|| error!("it has no gradient"))?;
                    compute::run(self.library, backward, &self.attrs, operands)
                }
                Body::Stateful { .. } => call.saved_state::<State>()?.run(operands),
            }
        })
    }
}
