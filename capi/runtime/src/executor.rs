//! A symbol bound to arrays: what `bind` and `simple_bind` make.

use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{DType, Device, Mode, PartialShape, Result, Spec, Tuple, ensure, error};
use rustc_hash::FxHashMap;

use crate::array::{Array, check_device};
use crate::autograd::{Request, fit_head};
use crate::graph::{Program, Source};
use crate::handle::Boxed;
use crate::symbol::{Listing, Symbol, Variable};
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

/// What `simple_bind` is told.
#[derive(Default)]
pub struct BindOptions<'a> {
    pub shapes: FxHashMap<&'a str, PartialShape>,
    pub dtypes: FxHashMap<&'a str, DType>,
    /// Where the variables of each `ctx_group` go.
    pub groups: FxHashMap<&'a str, Device>,
    /// One for each argument.
    pub requests: Vec<Request>,
    /// Lends its auxiliary states, and the arguments in `shared_names` with their gradients.
    pub shared_executor: Option<&'a Executor>,
    pub shared_names: Vec<&'a str>,
    /// Arrays by name that other arguments may reuse. New ones are added.
    pub shared_buffers: Option<FxHashMap<String, Array>>,
}

impl Executor {
    /// `arguments` and `auxiliary` are in the orders in which the symbol lists them.
    pub fn bind(
        symbol: &Symbol,
        device: Device,
        arguments: Vec<(Array, Option<(Array, Request)>)>,
        auxiliary: Vec<Array>,
    ) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let variables = symbol.variables();
        let states = variables.iter().filter(|variable| variable.is_auxiliary).count();
        let (needed, given) =
            ((variables.len() - states, states), (arguments.len(), auxiliary.len()));
        ensure!(
            needed == given,
            "the symbol has {} arguments and {} auxiliary states, but got {} and {}",
            needed.0,
            needed.1,
            given.0,
            given.1
        );
        let (mut arguments, mut auxiliary) =
            (arguments.into_iter(), auxiliary.into_iter().map(|array| (array, None)));
        let bind = |variable: Variable| {
            let (array, gradient) =
                if variable.is_auxiliary { auxiliary.next() } else { arguments.next() }?;
            Some(Binding { variable, array, gradient })
        };
        Self::new(symbol, device, variables.into_iter().filter_map(bind).collect(), &[])
    }

    /// Infers the arrays that the symbol needs, and allocates or borrows them.
    pub fn simple_bind(symbol: &Symbol, device: Device, options: &mut BindOptions) -> Result<Self> {
        let symbol = symbol.listing().instantiate()?;
        let specs = symbol.infer_variables(&options.shapes, &options.dtypes, mode::current())?;
        let lent: FxHashMap<&str, &Binding> = (options.shared_executor.iter())
            .flat_map(|executor| &executor.bindings)
            .map(|binding| (binding.variable.name.as_str(), binding))
            .collect();
        let mut requests = options.requests.iter().copied();
        let bind = |(variable, spec): (Variable, Spec)| {
            let name = variable.name.as_str();
            let device = variable
                .group
                .as_deref()
                .and_then(|group| options.groups.get(group))
                .copied()
                .unwrap_or(device);
            let request = if variable.is_auxiliary { None } else { requests.next() };
            let request = request.filter(|&request| request != Request::Null);
            let is_parameter = variable.is_auxiliary || options.shared_names.contains(&name);
            let lender = lent.get(name).filter(|_| is_parameter);
            let mut obtain =
                |key: String, lent: Option<&Array>| match (lent, &mut options.shared_buffers) {
                    (Some(array), _) if array.has_spec(&spec) => Ok(array.clone()),
                    (Some(array), _) => Err(error!(
                        "{name} is {spec}, but {} in the executor that it is shared with",
                        array.spec()
                    )),
                    (None, Some(buffers)) if !is_parameter => {
                        reuse_or_allocate(buffers, key, &spec, device)
                    }
                    (None, _) => Array::zeros(&spec, device),
                };
            let array = obtain(name.into(), lender.map(|lender| &lender.array))?;
            let lent_gradient = lender.and_then(|lender| Some(&lender.gradient.as_ref()?.0));
            let gradient = request.map(|request| {
                Ok::<_, remx_abi::Error>((
                    obtain(format!("grad of {name}"), lent_gradient)?,
                    request,
                ))
            });
            Ok(Binding { array, gradient: gradient.transpose()?, variable })
        };
        let bindings =
            symbol.variables().into_iter().zip(specs).map(bind).collect::<Result<_>>()?;
        Self::new(symbol, device, bindings, &[])
    }

    /// The same symbol with other shapes, in the same memory where that is large enough.
    pub fn reshape(
        &self,
        shapes: &FxHashMap<&str, PartialShape>,
        partial: bool,
        may_grow: bool,
    ) -> Result<Self> {
        let dtypes = self
            .bindings
            .iter()
            .map(|binding| (binding.variable.name.as_str(), binding.array.dtype()))
            .collect();
        let specs = self.symbol.infer_variables(shapes, &dtypes, self.mode)?;
        let rebind = |(binding, spec): (&Binding, Spec)| {
            let (name, from, to) =
                (&binding.variable.name, Tuple(binding.array.shape()), Tuple(spec.shape()));
            let may_change = partial || shapes.contains_key(name.as_str());
            ensure!(
                may_change || binding.array.has_spec(&spec),
                "{name} would change from shape {from} to {to}; if that is intended, set partial_shaping=True"
            );
            let grows = spec.size() > binding.array.size();
            ensure!(
                may_grow || !grows,
                "{name} would grow from shape {from} to {to}; if that is intended, set allow_up_sizing=True"
            );
            let resize = |array: &Array| {
                if grows {
                    Array::zeros(&spec, array.device())
                } else {
                    array.view(0, spec.shape())
                }
            };
            let gradient = binding
                .gradient
                .as_ref()
                .map(|(array, request)| resize(array).map(|array| (array, *request)));
            Ok(Binding {
                variable: binding.variable.clone(),
                array: resize(&binding.array)?,
                gradient: gradient.transpose()?,
            })
        };
        Self::new(
            self.symbol.clone(),
            self.device,
            self.bindings.iter().zip(specs).map(rebind).collect::<Result<_>>()?,
            &self.outputs,
        )
    }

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

fn reuse_or_allocate(
    buffers: &mut FxHashMap<String, Array>,
    key: String,
    spec: &Spec,
    device: Device,
) -> Result<Array> {
    match buffers.get(&key).filter(|buffer| fits(buffer, spec)) {
        Some(buffer) => buffer.view(0, spec.shape()),
        None => {
            Array::zeros(spec, device).inspect(|array| drop(buffers.insert(key, array.clone())))
        }
    }
}
