//! An operator for inputs of known shapes and types, with its kernel chosen.

use std::sync::Arc;

use remx_abi::{
    ANY_EXPRESSION, DType, DeviceKind, Expression, KernelCall, KernelFlags, KernelRef,
    KernelRequest, Mode, PartialShape, PreparedKernel, Result, Spec, Traits, ensure, error,
};

use super::storage::SparseKernel;
use super::{Config, Fact, Handler, to_known, to_partial};
use crate::array::checked_bytes;

pub(crate) struct Prepared {
    pub config: Arc<Config>,
    pub mode: Mode,
    pub inputs: Vec<Spec>,
    /// The hidden ones too. Empty if a shape depends on data.
    pub outputs: Vec<Spec>,
    /// A backend's kernel, which overrides the operator's own body.
    pub(super) kernel: Option<(KernelRef, PreparedKernel)>,
    /// Whether that kernel is for a GPU.
    pub is_on_gpu: bool,
    /// Its formula, unless a kernel of its own overrides that.
    pub expression: Option<Expression>,
    /// Of the operator, or of the kernel that overrides it.
    pub priority: i32,
    /// Those that take its shapes and types, best first.
    pub(super) sparse_kernels: Vec<SparseKernel>,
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
    /// It has no backend's kernel until one is chosen.
    pub fn new(config: Arc<Config>, mode: Mode, inputs: Vec<Spec>, outputs: Vec<Spec>) -> Self {
        let (kernel, is_on_gpu, expression, sparse_kernels) = Default::default();
        let priority = config.operator.priority;
        Self {
            config,
            mode,
            inputs,
            outputs,
            kernel,
            is_on_gpu,
            expression,
            priority,
            sparse_kernels,
        }
    }

    /// `given` says what the first outputs must be, where the caller knows. `traced` is what the body
    /// gives, if there is no shape rule.
    pub fn infer_outputs(&mut self, given: &[Option<Spec>], traced: &[Spec]) -> Result<()> {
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
        for (shape, traced) in shapes.iter_mut().zip(traced).filter(|(shape, _)| shape.is_none()) {
            *shape = to_partial(traced.shape());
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
        Ok(())
    }

    /// Asks the backends in order of priority.
    pub fn choose_kernel(&mut self, device: DeviceKind) -> Result<()> {
        let Config { operator, attrs, instance, mutated, .. } = &*self.config;
        // A kernel that was written for an operator since replaced must not run in its place.
        let mut kernels = remx_registry::kernels(self.config.name());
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
        self.sparse_kernels = SparseKernel::prepare(&self.config, &request)?;
        for (index, kernel) in kernels.into_iter().enumerate() {
            // SAFETY: the item belongs to the table.
            let taken = unsafe { kernel.table.prepare()(kernel.item, &request) }.into_result()?;
            if let Some(prepared) = taken.into_option() {
                self.kernel = Some((kernel.table, prepared));
                self.is_on_gpu = device == DeviceKind::GPU;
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

    pub fn has_backend_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    pub fn works_in_place(&self, handler: Handler) -> bool {
        let kernel = match handler {
            Handler::Sparse(index) => Some(&self.sparse_kernels[index].kernel),
            Handler::Own => None,
            Handler::Dense => self.kernel.as_ref().map(|(_, kernel)| kernel),
        };
        kernel.is_some_and(|kernel| kernel.flags.has(KernelFlags::IN_PLACE))
    }

    /// # Safety
    /// The tensors must be the ones that it was prepared for, and keep the promises of `Tensor`.
    pub unsafe fn run(&self, handler: Handler, call: &KernelCall) -> Result<()> {
        // SAFETY: each state belongs to its table, and the caller vouches for the tensors.
        let outcome = unsafe {
            match (handler, &self.kernel) {
                (Handler::Sparse(index), _) => {
                    let SparseKernel { table, kernel } = &self.sparse_kernels[index];
                    table.run()(&kernel.state, call)
                }
                (Handler::Dense, Some((table, kernel))) => table.run()(&kernel.state, call),
                _ => self.config.operator.table.run()(&self.config.instance.state, call),
            }
        };
        outcome.into_result().map_err(|error| self.config.blame(error))
    }
}
