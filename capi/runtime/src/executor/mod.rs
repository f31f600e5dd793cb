//! A symbol bound to arrays, and its forward and backward passes.

mod bind;
mod gradient_monitor;
mod placement;
mod unplanned;

use std::sync::Arc;

pub use bind::BindOptions;

use remx_abi::{Device, Mode, Result, Spec, StorageKind, ensure};
use rustc_hash::FxHashMap;

use self::gradient_monitor::GradientMonitor;
use crate::array::{Array, check_device};
use crate::autograd::{Request, Tracked, fit_head};
use crate::engine::Mutex;
use crate::graph::{Interpreter, Labels, Monitor, Program, Saved, Source};
use crate::handle::Boxed;
use crate::symbol::{Listing, Symbol, Variable};
use crate::{eager, mode, profiler};

/// The array of one of the symbol's variables.
#[derive(Clone)]
pub struct Binding {
    pub variable: Variable,
    pub array: Array,
    pub gradient: Option<(Array, Request)>,
}

pub struct Executor {
    symbol: Listing,
    device: Device,
    /// The NumPy mode at binding stays with it.
    mode: Mode,
    bindings: Vec<Binding>,
    /// None for an output whose shape depends on data, until a forward pass has run.
    outputs: Mutex<Vec<Option<Array>>>,
    reads_data: bool,
    monitor: Mutex<Option<Monitor>>,
    /// For predicting and for training.
    programs: [Compiled<Program>; 2],
    interpreters: [Compiled<Interpreter>; 2],
    last_forward: Mutex<Option<Arc<ForwardPass>>>,
}

/// What was last made, and the registry's generation at the time.
struct Compiled<T>(Mutex<Option<(u64, Arc<T>)>>);

impl<T> Default for Compiled<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Compiled<T> {
    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let generation = remx_registry::generation();
        if let Some((_, known)) =
            self.0.lock().as_ref().filter(|(made_in, _)| *made_in == generation)
        {
            return Ok(known.clone());
        }
        let made = Arc::new(make()?);
        let former = self.0.lock().replace((generation, made.clone()));
        drop(former);
        Ok(made)
    }
}

enum ForwardPass {
    Planned {
        program: Arc<Program>,
        saved: Mutex<Saved>,
    },
    /// It has been recorded on a tape of its own.
    Unplanned {
        inputs: Vec<Tracked>,
        outputs: Vec<Tracked>,
        gradients: GradientMonitor,
    },
}

impl Boxed for Executor {
    const KIND: &'static str = "ExecutorHandle";
}

impl Executor {
    /// Each output goes into the `spare` array of its position, if it fits there.
    fn new(
        symbol: Listing,
        device: Device,
        mut bindings: Vec<Binding>,
        spare: &[Option<Array>],
        training_program: Option<Program>,
    ) -> Result<Self> {
        check_device(device)?;
        for Binding { variable, array, gradient } in &mut bindings {
            gradient.take_if(|(_, request)| *request == Request::Null);
            if let Some((buffer, _)) = gradient {
                let (name, spec) = (&variable.name, array.spec());
                ensure!(
                    buffer.shape() == spec.shape(),
                    "{name} is {spec}, but the array for its gradient is {}",
                    buffer.spec()
                );
            }
        }
        let (outputs, monitor, programs, interpreters, last_forward) = Default::default();
        let (mode, reads_data) = (mode::on(device), symbol.reads_data());
        let executor = Self {
            symbol,
            device,
            mode,
            bindings,
            outputs,
            reads_data,
            monitor,
            programs,
            interpreters,
            last_forward,
        };
        if let Some(program) = training_program {
            executor.programs[1].get(|| Ok(program))?;
        }
        let training = executor.is_differentiated();
        let (specs, kinds) = if reads_data {
            let or_empty =
                |spec: Option<Spec>| spec.or_else(|| Some(Spec::new(&[0], remx_abi::DType::F32)));
            (
                executor
                    .interpreter(training)?
                    .output_specs()
                    .into_iter()
                    .map(or_empty)
                    .collect::<Vec<_>>(),
                Vec::new(),
            )
        } else {
            let program = executor.program(training)?;
            program.gradient.clone().transpose()?;
            let [kinds, _] = program.infer_storage(&executor.input_storage())?;
            (program.outputs.iter().cloned().map(Some).collect(), kinds)
        };
        let output = |(index, spec): (usize, &Option<Spec>)| {
            let (spec, kind) =
                (spec.as_ref()?, kinds.get(index).copied().unwrap_or(StorageKind::DENSE));
            Some(
                match spare.get(index).into_iter().flatten().find(|array| fits(array, spec, kind)) {
                    Some(array) => array.view(0, spec.shape()),
                    None => zeros(spec, kind, device),
                },
            )
        };
        *executor.outputs.lock() = specs
            .iter()
            .enumerate()
            .map(|output_spec| output(output_spec).transpose())
            .collect::<Result<_>>()?;
        Ok(executor)
    }

    fn input_specs(&self) -> Vec<Spec> {
        self.bindings.iter().map(|binding| binding.array.spec()).collect()
    }

    fn input_storage(&self) -> Vec<StorageKind> {
        self.bindings.iter().map(|binding| binding.array.storage_kind()).collect()
    }

    /// From now on it runs without a plan.
    pub fn set_monitor(&self, monitor: Monitor) {
        *self.monitor.lock() = Some(monitor);
    }

    /// The symbol that it runs.
    pub fn symbol(&self) -> Symbol {
        let variables = self.symbol.nodes.iter().filter(|node| node.config.is_none());
        self.symbol.apply(
            &variables
                .map(|node| Symbol::variable_with(&node.name, node.attrs.clone()))
                .collect::<Vec<_>>(),
        )
    }

    /// In the order of the symbol's variables.
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// Each forward pass overwrites these, or replaces one whose shape depends on data.
    pub fn outputs(&self) -> Vec<Option<Array>> {
        self.outputs.lock().clone()
    }

    fn program(&self, training: bool) -> Result<Arc<Program>> {
        self.programs[usize::from(training)].get(|| {
            let wanted: Vec<bool> =
                self.bindings.iter().map(|binding| binding.gradient.is_some()).collect();
            let program = Program::compile(
                &self.symbol,
                self.input_specs(),
                &wanted,
                pass_mode(self.mode, training),
            )?;
            let is_unchanged = self
                .outputs()
                .iter()
                .flatten()
                .zip(&program.outputs)
                .all(|(array, spec)| array.has_spec(spec));
            ensure!(is_unchanged, "the shapes or types of the outputs have changed since binding");
            Ok(program)
        })
    }

    pub fn forward(&self, training: bool) -> Result<()> {
        self.run_forward(training).map(drop)
    }

    fn run_forward(&self, training: bool) -> Result<Arc<ForwardPass>> {
        let _symbolic = profiler::in_executor();
        // The last pass's memory is freed first, and outside the lock.
        let former = self.last_forward.lock().take();
        drop(former);
        let (monitor, outputs) = (self.monitor.lock().clone(), self.outputs());
        outputs.iter().flatten().for_each(Array::discard_contents);
        let pass = Arc::new(if self.reads_data || monitor.is_some() {
            self.forward_unplanned(training, monitor.as_ref())?
        } else {
            let program = self.program(training)?;
            let inputs: Vec<_> =
                self.bindings.iter().map(|binding| binding.array.clone()).collect();
            let values = program.forward.run(inputs.clone(), &outputs, 0, self.device)?;
            let saved = match &program.gradient {
                Some(Ok(gradient)) => {
                    gradient.save(&inputs, &values, outputs.len(), Labels::AtBackward)
                }
                _ => Saved::default(),
            };
            ForwardPass::Planned { program, saved: saved.into() }
        });
        let former = self.last_forward.lock().replace(pass.clone());
        drop(former);
        Ok(pass)
    }

    /// The symbol, and last the most memory that a forward pass holds at once.
    pub fn describe(&self) -> Result<String> {
        if self.reads_data {
            return Ok(format!(
                "{}Total 0 MB allocated\nbeforehand, since its shapes depend on data\n",
                self.symbol
            ));
        }
        let megabytes = self.program(self.is_differentiated())?.forward.peak_bytes() >> 20;
        // Module reads the number in the third line from the end.
        Ok(format!("{}Total {megabytes} MB allocated\nat most, by one forward pass\n", self.symbol))
    }

    fn is_differentiated(&self) -> bool {
        self.bindings.iter().any(|binding| binding.gradient.is_some())
    }

    /// As in MXNet, a missing head gradient stands for ones, and spare ones are ignored. A training
    /// forward pass runs first if none has yet.
    pub fn backward(&self, heads: &[Option<Array>]) -> Result<()> {
        let _symbolic = profiler::in_executor();
        let last = self.last_forward.lock().clone();
        let pass = last.map_or_else(|| self.run_forward(true), Ok)?;
        let buffers = || self.bindings.iter().filter_map(|binding| binding.gradient.as_ref());
        // Storing one gradient must not change a head gradient that another still needs.
        let apart = |head: &Array| match buffers().any(|(buffer, _)| buffer.overlaps(head)) {
            true => head.duplicate(),
            false => Ok(head.clone()),
        };
        let heads = heads.iter().map(|head| head.as_ref().map(apart).transpose());
        let heads = &heads.collect::<Result<Vec<_>>>()?;
        let parts = match &*pass {
            ForwardPass::Planned { program, saved } => {
                let kept = saved.lock().clone();
                // The pass is kept for another call, but the optimizer must not have to copy weights.
                saved.lock().follow_writes();
                self.backward_planned(program, &kept, heads)?
            }
            ForwardPass::Unplanned { inputs, outputs, gradients } => {
                let parts = unplanned::backward(inputs, outputs, heads)?;
                let monitor = self.monitor.lock().clone();
                monitor.iter().try_for_each(|monitor| gradients.show(monitor, self.device))?;
                parts
            }
        };
        for (input, binding) in self.bindings.iter().enumerate() {
            if let Some((buffer, request)) = &binding.gradient {
                request.store(parts.get(&input), buffer)?;
            }
        }
        Ok(())
    }

    /// The gradients that are not zero, by input. Those that are to be written already have been.
    fn backward_planned(
        &self,
        program: &Program,
        saved: &Saved,
        heads: &[Option<Array>],
    ) -> Result<FxHashMap<usize, Array>> {
        let Some(gradient) = program.gradient.clone().transpose()? else {
            return Ok(FxHashMap::default());
        };
        let fit = |(index, (head, output)): (usize, (&Option<Array>, &Spec))| {
            // Integers, such as a shape, have no gradient, but need something in their place.
            let counts =
                output.dtype().is_float() || gradient.sources.contains(&Source::Head(index));
            head.clone().filter(|_| counts).map(|head| fit_head(head, output)).transpose()
        };
        let heads = heads.iter().zip(&program.outputs).enumerate().map(fit);
        let heads = heads.collect::<Result<Vec<_>>>()?;
        if let Some(lost) = gradient.lost_results(saved, |_| true, self.device) {
            return Ok(gradient.targets.iter().copied().zip(lost?).collect());
        }
        let operand = |(&source, array): (&Source, Option<Array>)| match source {
            Source::Head(index) => {
                let ones = || eager::filled(&program.outputs[index], 1.0, self.device);
                saved.head(index, heads.get(index).cloned().flatten().map_or_else(ones, Ok)?)
            }
            _ => Ok(array.expect("every source but a head is saved")),
        };
        let operands = gradient.sources.iter().zip(saved.arrays()?).map(operand);
        let operands = operands.collect::<Result<_>>()?;
        let written = |&input: &usize| {
            let Binding { array, gradient, .. } = &self.bindings[input];
            let (buffer, request) = gradient.as_ref()?;
            (*request == Request::Write && buffer.dtype() == array.dtype()).then(|| buffer.clone())
        };
        let destinations: Vec<_> = gradient.targets.iter().map(written).collect();
        destinations.iter().flatten().for_each(Array::discard_contents);
        let parts = gradient.recipe.plan().run(operands, &destinations, 0, self.device)?;
        Ok(gradient.targets.iter().copied().zip(parts).collect())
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
