//! The operator that calls a frontend's.

use std::sync::{Arc, Mutex, PoisonError};

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::params::{Attrs, ParamInfo};
use remx_sdk::prelude::*;
use remx_sdk::{Device, Port, Spec, StorageKind};

use crate::backward;
use crate::instance::{Instance, Pass, Tag};
use crate::properties::Properties;
use crate::storage::StorageRule;

#[derive(Params)]
struct Arguments {
    /// The name that the operator was registered under. All other parameters are passed to it.
    #[param(type_info = "string")]
    op_type: String,
    #[param(rest)]
    attrs: Vec<(String, String)>,
}

struct Custom {
    op_type: String,
    properties: Arc<Properties>,
    /// One is reused, with whatever it keeps in `self`, unless a backward pass still needs it.
    sessions: Mutex<Vec<Arc<Session>>>,
    storage: StorageRule,
}

/// An instance, for the inputs and device that it was created for.
pub struct Session {
    // The instance goes first, because its properties may own it.
    pub instance: Instance,
    _properties: Arc<Properties>,
    case: (Device, Vec<Spec>),
}

impl Params for Custom {
    fn parse(attrs: &mut Attrs) -> Result<Self> {
        let Arguments { op_type, mut attrs } = Arguments::parse(attrs)?;
        // These are notes on the node, such as `__lr_mult__`, which no constructor expects.
        attrs.retain(|(key, _)| !(key.starts_with("__") && key.ends_with("__")));
        let properties =
            Properties::create(&op_type, &attrs).map_err(|error| error.within(&op_type))?.into();
        Ok(Self {
            op_type,
            properties,
            sessions: Mutex::default(),
            storage: StorageRule::default(),
        })
    }

    fn describe(params: &mut Vec<ParamInfo>) {
        Arguments::describe(params);
    }
}

impl Custom {
    /// In the order of the inference callbacks: arguments, outputs, auxiliary states.
    fn ports(&self) -> impl Iterator<Item = Port> + use<> {
        let Properties { arguments, outputs, states, .. } = &*self.properties;
        let states = arguments.len()..arguments.len() + states.len();
        (0..arguments.len()).map(In).chain((0..outputs.len()).map(Out)).chain(states.map(In))
    }

    fn blame(&self, error: Error) -> Error {
        error.within(&self.op_type)
    }

    fn session(&self, case: (Device, Vec<Spec>)) -> Result<Arc<Session>> {
        let sessions = || self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
        let is_idle = |session: &Arc<Session>| Arc::strong_count(session) == 1;
        if let Some(idle) =
            sessions().iter().find(|session| is_idle(session) && session.case == case)
        {
            return Ok(idle.clone());
        }
        let instance = self.properties.create_operator(case.0, &case.1)?;
        let session = Arc::new(Session { instance, _properties: self.properties.clone(), case });
        // Dropping a session calls the frontend, so that waits until the lock is free.
        let outdated: Vec<_> = sessions().extract_if(.., |session| is_idle(session)).collect();
        drop(outdated);
        sessions().push(session.clone());
        Ok(session)
    }
}

/// Calls an operator that the frontend has registered, as with `mx.operator.register`.
#[operator(name = "Custom", aliases = ["_npi_Custom"], inputs = ["data[]: The arguments, then the auxiliary states."])]
impl Operator for Custom {
    fn signature(&self, signature: &mut Signature) -> Result<()> {
        ensure!(
            !self.properties.outputs.is_empty(),
            "{}: list_outputs gave no output",
            self.op_type
        );
        signature.set_inputs(&self.properties.arguments);
        self.properties.states.iter().for_each(|name| signature.add_mutated_input(name));
        signature.set_outputs(&self.properties.outputs);
        signature.stateful();
        signature.reentrant();
        signature.any_device();
        signature.makes_sparse();
        Ok(())
    }

    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        // Outside NumPy mode a callback knows 0 as an unknown dimension, and () as an unknown rank.
        let legacy = !shapes.is_numpy();
        let swap = |dims: Vec<i64>, from, to| {
            dims.into_iter()
                .map(|dim| if legacy && dim == from { to } else { dim })
                .collect::<Vec<_>>()
        };
        let given = (0..self.properties.arguments.len()).map(|index| shapes.dims(In(index)));
        let given: Vec<_> = given.map(|dims| dims.map(|dims| swap(dims, UNKNOWN, 0))).collect();
        // With no rank to start from, most callbacks would only fail.
        if !given.is_empty() && given.iter().all(Option::is_none) {
            return Ok(());
        }
        let inferred = self.properties.infer_shapes(&given).map_err(|error| self.blame(error))?;
        let any_unknown = given.contains(&None);
        for (port, dims) in self.ports().zip(inferred) {
            // Python reports an unknown rank as () in either mode.
            if let Some(dims) = dims.filter(|dims| !dims.is_empty() || !(legacy || any_unknown)) {
                shapes.set(port, swap(dims, 0, UNKNOWN)).map_err(|error| self.blame(error))?;
            }
        }
        Ok(())
    }

    fn types(&self, types: &mut Types) -> Result<()> {
        let given: Vec<_> =
            (0..self.properties.arguments.len()).map(|index| types.get(In(index))).collect();
        if !given.is_empty() && given.iter().all(Option::is_none) {
            return Ok(());
        }
        let given = given.into_iter().map(|dtype| dtype.unwrap_or(DType::UNKNOWN)).collect();
        let Some(inferred) =
            self.properties.infer_types(given).map_err(|error| self.blame(error))?
        else {
            return types.same(self.ports());
        };
        let mut known = self.ports().zip(inferred).filter(|(_, dtype)| dtype.is_known());
        known
            .try_for_each(|(port, dtype)| types.set(port, dtype))
            .map_err(|error| self.blame(error))
    }

    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool> {
        let ports: Vec<Port> = self.ports().collect();
        let ask = |kinds: &mut [_]| self.properties.infer_storage(kinds);
        self.storage.apply(&ports, (inputs, outputs), ask).map_err(|error| self.blame(error))
    }

    fn compute(&self, call: &Call) -> Result<()> {
        self.storage.check(call).map_err(|error| self.blame(error))?;
        let arguments = self.properties.arguments.len();
        let tag = |port| match port {
            In(index) if index < arguments => Tag::Input,
            In(_) => Tag::State,
            Out(_) => Tag::Output,
        };
        let arrays = self
            .ports()
            .map(|port| Ok((tag(port), cleared(call, port)?)))
            .collect::<Result<_>>()?;
        let specs = (0..arguments + self.properties.states.len())
            .map(|index| Spec::new(call.shape(In(index)), call.dtype(In(index))))
            .collect();
        let session =
            self.session((call.device(Out(0)), specs)).map_err(|error| self.blame(error))?;
        call.save_state(session.clone())?;
        let wanted = vec![true; call.output_count()];
        session
            .instance
            .compute(Pass::Forward, arrays, &wanted, call.is_training())
            .map_err(|error| self.blame(error))
    }

    fn gradient(&self, g: &Backward) -> Result<Vec<Value>> {
        backward::gradient(&self.op_type, &self.properties, g).map_err(|error| self.blame(error))
    }
}

/// An operand as an array. A callback need not write an output, so that starts as zeros.
pub fn cleared(call: &Call, port: Port) -> Result<Array> {
    let array = call.array(port)?;
    if matches!(port, Out(_)) && call.is_sparse(port) {
        invoke("zeros_like", &[], &[&array], &[&array])?;
    } else if let Out(_) = port {
        call.clear(port)?;
    }
    Ok(array)
}
