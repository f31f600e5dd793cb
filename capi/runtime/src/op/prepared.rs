//! An operator for inputs of known shapes and types, with its kernel chosen.

use std::sync::{Arc, OnceLock};

use remx_abi::{
    ANY_EXPRESSION, DType, DeviceKind, Expression, KernelCall, KernelFlags, KernelRef,
    KernelRequest, Mode, PartialShape, PreparedKernel, Result, Spec, Traits, ensure, error,
};

use super::storage::SparseKernel;
use super::{Config, Fact, Handler, to_known, to_partial};
use crate::array::checked_bytes;
use crate::engine::Mutex;
use crate::graph::{self, Gradient, Recipe};

pub(crate) struct Prepared {
    pub config: Arc<Config>,
    pub mode: Mode,
    pub inputs: Vec<Spec>,
    /// The hidden ones too. Empty if a shape depends on data.
    pub outputs: Vec<Spec>,
    /// The body of a composition, the calls that stand for a kernel on a GPU, or the operator itself
    /// and the update of its statistics.
    pub body: Option<Recipe>,
    /// A backend's kernel, which overrides the operator's own body.
    kernel: Option<(KernelRef, PreparedKernel)>,
    /// Whether that kernel is for a GPU.
    pub is_on_gpu: bool,
    /// Its formula, unless a kernel of its own overrides that.
    pub expression: Option<Expression>,
    /// Of the operator, or of the kernel that overrides it.
    pub priority: i32,
    pub(super) sparse_kernel: Option<SparseKernel>,
    /// Whether dense inputs give a sparse output.
    pub(super) makes_sparse: OnceLock<bool>,
    on_cpu: OnceLock<Arc<Self>>,
    /// By which inputs want one.
    gradients: Mutex<Vec<(Vec<bool>, Arc<Gradient>)>>,
}

/// Applies a rule until the outputs are known or nothing changes.
fn settle<F: Fact>(
    config: &Config,
    mode: Mode,
    mut inputs: Vec<F>,
    mut outputs: Vec<F>,
) -> Result<Vec<F>> {
    loop {
        let before = outputs.clone();
        F::infer(config, mode, &mut inputs, &mut outputs)?;
        if outputs.iter().all(F::is_complete) || outputs == before {
            return Ok(outputs);
        }
    }
}

impl Prepared {
    /// `given` says what the first outputs must be, where the caller knows.
    pub fn new(
        config: Arc<Config>,
        mode: Mode,
        inputs: Vec<Spec>,
        given: &[Option<Spec>],
    ) -> Result<Arc<Self>> {
        config.check_input_count(inputs.len())?;
        let mut op = Self {
            priority: config.operator.priority,
            expression: None,
            config,
            mode,
            inputs,
            outputs: Vec::new(),
            body: None,
            kernel: None,
            is_on_gpu: false,
            sparse_kernel: None,
            makes_sparse: OnceLock::new(),
            on_cpu: OnceLock::new(),
            gradients: Mutex::default(),
        };
        op.complete(given).map_err(|error| op.config.blame(error))?;
        Ok(Arc::new(op))
    }

    fn complete(&mut self, given: &[Option<Spec>]) -> Result<()> {
        let (config, count) = (&self.config, self.config.outputs().len());
        ensure!(given.len() <= count, "it has {count} outputs, not {}", given.len());
        let hints = || (0..count).map(|index| given.get(index).and_then(Option::as_ref));
        let types = hints().map(|hint| hint.map_or(DType::UNKNOWN, Spec::dtype)).collect();
        let shapes = hints()
            .map(|hint| hint.map_or(Fact::UNKNOWN, |spec| to_partial(spec.shape())))
            .collect();
        let input_shapes = self.inputs.iter().map(|spec| to_partial(spec.shape())).collect();
        let mut shapes = settle(config, self.mode, input_shapes, shapes)?;
        let types =
            settle(config, self.mode, self.inputs.iter().map(Spec::dtype).collect(), types)?;

        if config.has(Traits::READS_DATA) && !shapes.iter().all(Fact::is_complete) {
            return Ok(());
        }
        if config.has(Traits::TRACED_SHAPES) {
            let body = graph::trace_body(config, self.mode, &self.inputs, &[])?;
            for (shape, traced) in
                shapes.iter_mut().zip(body.output_specs()).filter(|(shape, _)| shape.is_none())
            {
                *shape = to_partial(traced.shape());
            }
            self.body = Some(body);
        }
        // As in MXNet, a sampler whose shape nothing decides draws one number.
        if let ([], [shape @ PartialShape::RNone]) = (&self.inputs[..], &mut shapes[..])
            && config.has(Traits::RANDOM)
        {
            *shape = to_partial(&[1]);
        }
        for ((port, shape), dtype) in config.outputs().iter().zip(&shapes).zip(types) {
            let shape =
                to_known(shape).ok_or_else(|| error!("cannot infer the shape of {}", port.name))?;
            // As in MXNet, a type that nothing decides is float32.
            let dtype = if dtype == DType::UNKNOWN { DType::F32 } else { dtype };
            checked_bytes(&shape, dtype)?;
            self.outputs.push(Spec::new(&shape, dtype));
        }
        for (hint, output) in hints().zip(&self.outputs) {
            ensure!(
                hint.is_none_or(|hint| hint == output),
                "its rules changed an output that was given"
            );
        }
        if config.has(Traits::READS_DATA) {
            return Ok(());
        }
        if config.has(Traits::KEEPS_STATISTICS) && self.mode.has(Mode::LEARNING) {
            let alone = self.in_mode(self.mode.with(Mode::LEARNING, false))?;
            self.body = Some(graph::trace_with_update(alone)?);
            return Ok(());
        }
        if config.has(Traits::COMPOSITION) && self.body.is_none() {
            self.body = Some(graph::trace_body(config, self.mode, &self.inputs, &self.outputs)?);
        }
        self.choose_body()?;
        for (made, output) in self.body.iter().flat_map(Recipe::output_specs).zip(&self.outputs) {
            ensure!(made == output, "its body gives {made}, but the output is {output}");
        }
        Ok(())
    }

    /// On a GPU, a kernel for the CPU is the last resort.
    fn choose_body(&mut self) -> Result<()> {
        if self.mode.has(Mode::GPU) {
            self.choose_kernel(DeviceKind::GPU)?;
            self.is_on_gpu = self.kernel.is_some();
            if !self.is_on_gpu && self.body.is_none() {
                self.body = graph::trace_lowering(self)?;
            }
            if self.is_on_gpu || self.body.is_some() {
                return Ok(());
            }
        }
        self.choose_kernel(DeviceKind::CPU)
    }

    fn in_mode(&self, mode: Mode) -> Result<Arc<Self>> {
        let outputs: Vec<_> = self.outputs.iter().cloned().map(Some).collect();
        Self::new(self.config.clone(), mode, self.inputs.clone(), &outputs)
    }

    /// The same case, with the CPU's kernels.
    pub fn on_cpu(&self) -> Result<Arc<Self>> {
        let prepare = || self.in_mode(self.mode.with(Mode::GPU, false));
        let made = self.on_cpu.get().cloned().map_or_else(prepare, Ok)?;
        Ok(self.on_cpu.get_or_init(|| made).clone())
    }

    fn choose_kernel(&mut self, device: DeviceKind) -> Result<()> {
        let Config { operator, attrs, instance, mutated, .. } = &*self.config;
        // A kernel that was written for an operator since replaced must not run in its place.
        let mut kernels = remx_registry::kernels(operator.name);
        kernels.retain(|kernel| kernel.priority > operator.priority);
        let (mut expression, named) = (None, kernels.len());
        if self.config.has(Traits::EXPRESSION) {
            let dtypes: Vec<DType> = self.inputs.iter().map(Spec::dtype).collect();
            // SAFETY: the state belongs to the table.
            expression = Some(
                unsafe { operator.table.expression()(&instance.state, dtypes[..].into()) }
                    .into_result()?,
            );
            kernels.extend(remx_registry::kernels(ANY_EXPRESSION));
        }
        let request = KernelRequest {
            attrs: attrs[..].into(),
            inputs: self.inputs[..].into(),
            outputs: self.outputs[..].into(),
            mode: self.mode,
            device,
            expression: expression.as_ref().into(),
            mutated: mutated[..].into(),
        };
        self.sparse_kernel = SparseKernel::prepare(&self.config, &request)?;
        for (index, kernel) in kernels.into_iter().enumerate() {
            // SAFETY: the item belongs to the table.
            let taken = unsafe { kernel.table.prepare()(kernel.item, &request) }.into_result()?;
            if let Some(prepared) = taken.into_option() {
                self.kernel = Some((kernel.table, prepared));
                if index < named {
                    self.priority = kernel.priority;
                    return Ok(());
                }
                break;
            }
        }
        self.expression = expression;
        Ok(())
    }

    /// The body to run in its place, if it has no kernel.
    pub fn expansion(&self) -> Option<&Recipe> {
        self.body.as_ref().filter(|_| self.kernel.is_none())
    }

    /// The body to differentiate in its place, if it is lowered or has no gradient of its own.
    pub fn differentiable_expansion(&self) -> Option<&Recipe> {
        let updates = self.config.has(Traits::KEEPS_STATISTICS) && self.mode.has(Mode::LEARNING);
        let is_lowered = updates || !self.config.has(Traits::COMPOSITION);
        self.body.as_ref().filter(|_| is_lowered || !self.config.has(Traits::GRADIENT))
    }

    /// Whether it, or anything in its body, must not be shared between eager calls.
    pub fn is_stateful(&self) -> bool {
        self.config.has(Traits::STATEFUL)
            || self.body.iter().flat_map(|body| &body.graph.nodes).any(|node| node.op.is_stateful())
    }

    /// Whether it, or anything in its body, calls a frontend.
    pub fn calls_back(&self) -> bool {
        self.config.has(Traits::REENTRANT)
            || self.body.iter().flat_map(|body| &body.graph.nodes).any(|node| node.op.calls_back())
    }

    pub fn works_in_place(&self) -> bool {
        self.kernel.as_ref().is_some_and(|(_, kernel)| kernel.flags.has(KernelFlags::IN_PLACE))
    }

    /// # Safety
    /// The tensors must be the ones that it was prepared for, and keep the promises of `Tensor`.
    pub unsafe fn run(&self, handler: Handler, call: &KernelCall) -> Result<()> {
        // SAFETY: each state belongs to its table, and the caller vouches for the tensors.
        let outcome = unsafe {
            match (handler, &self.kernel) {
                (Handler::Sparse(sparse), _) => sparse.table.run()(&sparse.kernel.state, call),
                (Handler::Dense, Some((table, kernel))) => table.run()(&kernel.state, call),
                _ => self.config.operator.table.run()(&self.config.instance.state, call),
            }
        };
        outcome.into_result().map_err(|error| self.config.blame(error))
    }

    pub fn gradient(&self, wanted: &[bool]) -> Result<Arc<Gradient>> {
        if let Some((_, known)) = self.gradients.lock().iter().find(|(key, _)| key == wanted) {
            return Ok(known.clone());
        }
        let (name, derivative) = match self.config.name().strip_prefix("_backward_") {
            Some(forward) => (forward, "second derivative"),
            None => (self.config.name(), "gradient"),
        };
        ensure!(self.config.has(Traits::GRADIENT), "{name} has no {derivative}");
        let traced = graph::trace_gradient(self, wanted);
        let gradient = Arc::new(
            traced.map_err(|error| error.within(format_args!("the {derivative} of {name}")))?,
        );
        self.gradients.lock().push((wanted.to_vec(), gradient.clone()));
        Ok(gradient)
    }
}
