//! A symbol bound to arrays, and its forward and backward passes.

mod bind;
mod describe;
mod placement;

use std::sync::Arc;

pub use bind::BindOptions;
use remx_abi::{DType, Device, Mode, Result, Spec, StorageKind, ensure};

use super::compiled::{Compiled, CompiledSymbol};
use crate::array::Array;
use crate::autograd::{self, Caller, Origin, Request, Tracked};
use crate::base::{Boxed, Mutex, mode};
use crate::device::check_device;
use crate::graph::{Monitor, Saving, assign};
use crate::profiler;
use crate::symbol::Variable;

/// The array of one of the symbol's variables.
#[derive(Clone)]
pub struct Binding {
    pub variable: Variable,
    pub array: Array,
    pub gradient: Option<(Array, Request)>,
}

/// Its forward pass is recorded on a tape of its own.
pub struct Executor {
    compiled: CompiledSymbol,
    device: Device,
    /// The NumPy mode at binding stays with it.
    mode: Mode,
    bindings: Vec<Binding>,
    /// The same arrays, as variables of the tape.
    inputs: Vec<Tracked>,
    /// One whose shape depends on data is empty until a forward pass has run.
    outputs: Mutex<Vec<Array>>,
    last_results: Mutex<Option<Vec<Tracked>>>,
}

impl Boxed for Executor {
    const KIND: &'static str = "ExecutorHandle";
}

impl Executor {
    /// Each output goes into the `spare` array of its position, if it fits there.
    fn new(
        mut compiled: CompiledSymbol,
        device: Device,
        mut bindings: Vec<Binding>,
        spare: &[Array],
    ) -> Result<Self> {
        check_device(device)?;
        let track = |Binding { variable, array, gradient }: &mut Binding| {
            gradient.take_if(|(_, request)| *request == Request::Null);
            let Some((buffer, request)) = gradient.clone() else { return Ok(array.clone().into()) };
            let (name, spec, has) = (&variable.name, array.spec(), buffer.spec());
            ensure!(
                has.shape() == spec.shape(),
                "{name} is {spec}, but the array for its gradient is {has}"
            );
            Ok(Tracked::variable(array.clone(), buffer, request))
        };
        let inputs = bindings.iter_mut().map(track).collect::<Result<_>>()?;
        // A prediction is seldom differentiated, so it saves nothing until one has been.
        compiled.heads[0] = Arc::new(Some(Vec::new()).into());
        let (mode, (outputs, last_results)) = (mode::on(device), Default::default());
        let executor = Self { compiled, device, mode, bindings, inputs, outputs, last_results };
        let (specs, kinds) = match executor.compile(executor.is_differentiated())? {
            Compiled::Whole(program) => {
                program.roots.as_ref().and_then(|roots| roots.error.clone()).map_or(Ok(()), Err)?;
                (program.outputs.clone(), program.passes()?.output_storage.clone())
            }
            Compiled::Staged(stages) => {
                let known =
                    stages.outline.heads.iter().map(|&it| stages.outline.inferred[it].clone());
                let specs = known.map(|spec| spec.unwrap_or_else(|| Spec::new(&[0], DType::F32)));
                (specs.collect(), vec![StorageKind::DENSE; stages.outline.heads.len()])
            }
        };
        let output = |(index, (spec, kind)): (usize, (&Spec, StorageKind))| {
            let spare = spare.get(index).filter(|array| fits(array, spec, kind));
            spare.map_or_else(|| zeros(spec, kind, device), |array| array.view(0, spec.shape()))
        };
        let outputs =
            specs.iter().zip(kinds).enumerate().map(output).collect::<Result<Vec<_>>>()?;
        Ok(Self { outputs: outputs.into(), ..executor })
    }

    pub fn set_monitor(&self, monitor: Monitor) {
        self.compiled.set_monitor((monitor, true));
    }

    /// In the order of the symbol's variables.
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// Each forward pass overwrites these, or replaces one whose shape depends on data.
    pub fn outputs(&self) -> Vec<Array> {
        self.outputs.lock().clone()
    }

    fn is_differentiated(&self) -> bool {
        self.bindings.iter().any(|binding| binding.gradient.is_some())
    }

    fn caller(&self, training: bool) -> Caller {
        let mode = pass_mode(self.mode, training);
        Caller { mode, device: self.device, recording: true, saving: Saving::AllButLabels }
    }

    fn compile(&self, training: bool) -> Result<Compiled> {
        self.compiled.compile_for(&self.inputs, self.caller(training))
    }

    pub fn forward(&self, training: bool) -> Result<()> {
        let _symbolic = profiler::in_executor();
        // The last pass's memory is freed first, and outside the lock.
        let former = self.last_results.lock().take();
        drop(former);
        let (compiled, mut outputs) = (self.compile(training)?, self.outputs());
        outputs.iter().for_each(Array::discard_contents);
        let is_whole = matches!(compiled, Compiled::Whole(_));
        let places: Vec<_> = outputs.iter().filter(|_| is_whole).cloned().map(Some).collect();
        let caller = self.caller(training);
        let results =
            self.compiled.run((&compiled, Origin::Graph), &self.inputs, &places, caller)?;
        if !is_whole {
            for (Tracked { array, .. }, output) in results.iter().zip(&mut outputs) {
                match output.has_spec(&array.spec()) {
                    true => assign(array, output)?,
                    false => *output = array.duplicate()?,
                }
            }
            std::mem::swap(&mut *self.outputs.lock(), &mut outputs);
        }
        let former = self.last_results.lock().replace(results);
        drop(former);
        Ok(())
    }

    /// As in MXNet, a missing head gradient stands for ones, and spare ones are ignored. A training
    /// forward pass runs first if none has yet.
    pub fn backward(&self, heads: &[Option<Array>]) -> Result<()> {
        let _symbolic = profiler::in_executor();
        if self.last_results.lock().is_none() {
            self.forward(true)?;
        }
        let results = self.last_results.lock().clone().unwrap_or_default();
        let heads = heads.iter().cloned().chain(std::iter::repeat(None));
        autograd::backward_into(&self.inputs, results.into_iter().zip(heads))
    }
}

/// A training pass moves statistics, whether or not a backward pass follows.
fn pass_mode(mode: Mode, training: bool) -> Mode {
    mode.with(Mode::TRAINING, training).with(Mode::LEARNING, training)
}

/// Whether an array can be viewed as another.
fn fits(array: &Array, spec: &Spec, kind: StorageKind) -> bool {
    let has_room =
        if kind.is_sparse() { array.shape() == spec.shape() } else { array.size() >= spec.size() };
    array.dtype() == spec.dtype() && array.storage_kind() == kind && has_room
}

fn zeros(spec: &Spec, kind: StorageKind, device: Device) -> Result<Array> {
    let array = Array::with_storage(spec, kind, device)?;
    array.clear().map(|()| array)
}
