//! A symbol bound to arrays, and its forward and backward passes.

mod bind;

use std::sync::Arc;

pub use bind::BindOptions;

use parking_lot::Mutex;
use remx_abi::{Device, Mode, Result, Spec, ensure};
use rustc_hash::FxHashMap;

use crate::array::{Array, check_device};
use crate::autograd::{Request, fit_head};
use crate::graph::{Program, Source};
use crate::handle::Boxed;
use crate::symbol::{Listing, Variable};
use crate::{eager, mode};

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
    outputs: Vec<Array>,
    /// For predicting and for training.
    programs: [Mutex<Option<Compiled>>; 2],
    last_forward: Mutex<Option<Arc<ForwardPass>>>,
}

/// A program, and the registry's generation that it was made in.
type Compiled = (u64, Arc<Program>);

struct ForwardPass {
    program: Arc<Program>,
    values: Vec<Array>,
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
        spare: &[Array],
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
        let (outputs, programs, last_forward) = Default::default();
        let mut executor = Self {
            symbol,
            device,
            mode: mode::current(),
            bindings,
            outputs,
            programs,
            last_forward,
        };
        let program = executor.program(executor.is_differentiated())?;
        program.gradient.clone().transpose()?;
        let output = |(index, spec): (usize, &Spec)| match spare
            .get(index)
            .filter(|array| fits(array, spec))
        {
            Some(array) => array.view(0, spec.shape()),
            None => Array::zeros(spec, device),
        };
        executor.outputs = program.outputs.iter().enumerate().map(output).collect::<Result<_>>()?;
        Ok(executor)
    }

    /// In the order of the symbol's variables.
    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// Each forward pass overwrites these.
    pub fn outputs(&self) -> &[Array] {
        &self.outputs
    }

    fn program(&self, training: bool) -> Result<Arc<Program>> {
        let (slot, generation) =
            (&self.programs[usize::from(training)], remx_registry::generation());
        if let Some((_, program)) =
            slot.lock().as_ref().filter(|(made_in, _)| *made_in == generation)
        {
            return Ok(program.clone());
        }
        let specs = self.bindings.iter().map(|binding| binding.array.spec()).collect();
        let wanted: Vec<bool> =
            self.bindings.iter().map(|binding| binding.gradient.is_some()).collect();
        let program = Program::compile(
            &self.symbol,
            specs,
            &wanted,
            self.mode.with(Mode::TRAINING, training),
        )?;
        let is_unchanged =
            self.outputs.iter().zip(&program.outputs).all(|(array, spec)| array.has_spec(spec));
        ensure!(is_unchanged, "the shapes or types of the outputs have changed since binding");
        let program = Arc::new(program);
        let former = slot.lock().replace((generation, program.clone()));
        drop(former);
        Ok(program)
    }

    pub fn forward(&self, training: bool) -> Result<()> {
        self.run_forward(training).map(drop)
    }

    fn run_forward(&self, training: bool) -> Result<Arc<ForwardPass>> {
        // The last pass's memory is freed first, and outside the lock.
        let former = self.last_forward.lock().take();
        drop(former);
        let program = self.program(training)?;
        let inputs = self.bindings.iter().map(|binding| binding.array.clone()).collect();
        let destinations: Vec<_> = self.outputs.iter().cloned().map(Some).collect();
        let values = program.forward.run(inputs, &destinations, 0, self.device)?;
        let pass = Arc::new(ForwardPass { program, values });
        let former = self.last_forward.lock().replace(pass.clone());
        drop(former);
        Ok(pass)
    }

    /// The symbol, and last the most memory that a forward pass holds at once.
    pub fn describe(&self) -> Result<String> {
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
        let last = self.last_forward.lock().clone();
        let pass = last.map_or_else(|| self.run_forward(true), Ok)?;
        let Some(gradient) = pass.program.gradient.clone().transpose()? else { return Ok(()) };
        let operand = |&source| match source {
            Source::Input(index) => Ok(self.bindings[index].array.clone()),
            Source::Output(index) => Ok(pass.values[index].clone()),
            Source::Head(index) => match heads.get(index).cloned().flatten() {
                Some(head) => fit_head(head, &pass.program.outputs[index]),
                None => eager::filled(&pass.program.outputs[index], 1.0, self.device),
            },
        };
        let operands = gradient.sources.iter().map(operand).collect::<Result<_>>()?;
        let written = |&input: &usize| {
            let Binding { array, gradient, .. } = &self.bindings[input];
            let (buffer, request) = gradient.as_ref()?;
            (*request == Request::Write && buffer.dtype() == array.dtype()).then(|| buffer.clone())
        };
        let destinations: Vec<_> = gradient.targets.iter().map(written).collect();
        let parts = gradient.recipe.plan().run(operands, &destinations, 0, self.device)?;
        let parts: FxHashMap<usize, Array> = gradient.targets.iter().copied().zip(parts).collect();
        for (input, binding) in self.bindings.iter().enumerate() {
            if let Some((buffer, request)) = &binding.gradient {
                request.store(parts.get(&input), buffer)?;
            }
        }
        Ok(())
    }
}

fn fits(array: &Array, spec: &Spec) -> bool {
    array.dtype() == spec.dtype() && array.size() >= spec.size()
}
