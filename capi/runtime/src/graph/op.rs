//! A prepared operator with the graphs that belong to it: its body and its gradients.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use remx_abi::{Attr, DeviceKind, Mode, Result, Spec, StorageKind, Traits, ensure};
use remx_registry::Slot;

use super::{Gradient, Label, Recipe, recipe};
use crate::base::Mutex;
use crate::base::cache::{Cache, Key};
use crate::operator::{Config, Handler, Prepared};

pub(crate) struct Op {
    prepared: Prepared,
    /// The body of a composition, the calls that stand for a kernel on a GPU, or the operator itself
    /// and the update of its statistics.
    pub(super) body: Option<Recipe>,
    /// Its own, and those of all that its body calls.
    all_traits: Traits,
    makes_sparse: OnceLock<bool>,
    stays_whole: OnceLock<bool>,
    on_cpu: OnceLock<Arc<Self>>,
    /// By which inputs want one.
    gradients: Mutex<Vec<(Vec<bool>, Arc<Gradient>)>>,
}

impl Deref for Op {
    type Target = Prepared;

    fn deref(&self) -> &Prepared {
        &self.prepared
    }
}

/// Unlike `get_or_init`, it holds no lock while a plugin or a frontend is asked.
fn memo<T: Clone>(cell: &OnceLock<T>, find: impl FnOnce() -> T) -> T {
    let found = cell.get().cloned().unwrap_or_else(find);
    cell.get_or_init(|| found).clone()
}

impl Op {
    /// `given` says what the first outputs must be, where the caller knows.
    pub fn new(
        config: Arc<Config>,
        mode: Mode,
        inputs: Vec<Spec>,
        given: &[Option<Spec>],
    ) -> Result<Arc<Self>> {
        config.check_input_count(inputs.len())?;
        let mut op = Prepared::new(config, mode, inputs, Vec::new());
        let body = choose_body(&mut op, given).map_err(|error| op.config.blame(error))?;
        Ok(Self::with_body(op, body))
    }

    /// As [`Self::new`], for calls on dense arrays that are not recorded. A composition that a kernel
    /// for the CPU takes is not traced.
    pub(super) fn only_to_run(
        config: Arc<Config>,
        mode: Mode,
        inputs: Vec<Spec>,
        given: &[Option<Spec>],
    ) -> Result<Arc<Self>> {
        let need_body = [Traits::TRACED_SHAPES, Traits::READS_DATA, Traits::KEEPS_STATISTICS];
        let is_plain =
            config.has(Traits::COMPOSITION) && !need_body.iter().any(|&it| config.has(it));
        if is_plain && !mode.has(Mode::GPU) && inputs.len() == config.inputs().len() {
            let mut op = Prepared::new(config.clone(), mode, inputs.clone(), Vec::new());
            let chosen =
                op.infer_outputs(given, &[]).and_then(|()| op.choose_kernel(DeviceKind::CPU));
            if chosen.is_ok() && op.has_backend_kernel() {
                return Ok(Self::with_body(op, None));
            }
        }
        Self::new(config, mode, inputs, given)
    }

    pub(super) fn with_body(prepared: Prepared, body: Option<Recipe>) -> Arc<Self> {
        let inner = body.iter().flat_map(|body| &body.graph.nodes).filter_map(|node| node.op());
        let own = prepared.config.instance.traits;
        let all_traits = inner.fold(own, |traits, op| traits.with(op.all_traits, true));
        let (makes_sparse, stays_whole, on_cpu, gradients) = Default::default();
        Arc::new(Self { prepared, body, all_traits, makes_sparse, stays_whole, on_cpu, gradients })
    }

    /// The same case, with the CPU's kernels.
    pub(super) fn on_cpu(&self) -> Result<Arc<Self>> {
        let prepare = || in_mode(self, self.mode.with(Mode::GPU, false));
        let made = self.on_cpu.get().cloned().map_or_else(prepare, Ok)?;
        Ok(self.on_cpu.get_or_init(|| made).clone())
    }

    /// Whether it, or anything in its body, has the trait.
    pub fn contains(&self, flag: Traits) -> bool {
        self.all_traits.has(flag)
    }

    /// Whether its results follow from its inputs alone.
    pub(super) fn is_deterministic(&self) -> bool {
        let others = [Traits::RANDOM, Traits::STATEFUL, Traits::REENTRANT, Traits::ALL_REDUCES];
        !others.into_iter().any(|flag| self.contains(flag))
    }

    /// The inputs that it changes. Statistics change only in the update that follows it.
    pub(super) fn mutated(&self) -> &[usize] {
        let only_reads = self.config.has(Traits::KEEPS_STATISTICS) && !updates_statistics(self);
        if only_reads { &[] } else { &self.config.mutated }
    }

    /// The body to run in its place, if it has no kernel.
    pub(super) fn expansion(&self) -> Option<&Recipe> {
        self.body.as_ref().filter(|_| !self.has_backend_kernel())
    }

    /// The body to differentiate in its place. A composition stays whole if it has a gradient of its
    /// own, or if a backend has a kernel for it or for its gradient.
    pub fn differentiable_expansion(&self) -> Option<&Recipe> {
        let body = self.body.as_ref()?;
        let is_wanted_whole = || {
            let has_kernel = || self.has_backend_kernel() || self.gradient_kernel().is_some();
            self.is_deterministic() && self.config.mutated.is_empty() && has_kernel()
        };
        let stays = self.config.has(Traits::COMPOSITION)
            && !updates_statistics(self)
            && (self.config.has(Traits::GRADIENT) || memo(&self.stays_whole, is_wanted_whole));
        (!stays).then_some(body)
    }

    /// A backend's `_backward_NAME`, for a composition that has no gradient of its own.
    pub(super) fn gradient_kernel(&self) -> Option<Prepared> {
        let config = self.config.of_gradient_kernel()?;
        let operands = [&self.outputs[..self.config.visible], &self.inputs].concat();
        let mode = self.mode.with(Mode::LEARNING, false);
        let mut op = Prepared::new(config, mode, operands, self.inputs.clone());
        op.choose_kernel(if mode.has(Mode::GPU) { DeviceKind::GPU } else { DeviceKind::CPU })
            .ok()?;
        op.has_backend_kernel().then_some(op)
    }

    /// `label` is that of its node, for an error to name.
    pub fn gradient(&self, wanted: &[bool], label: &Label) -> Result<Arc<Gradient>> {
        if let Some((_, known)) = self.gradients.lock().iter().find(|(key, _)| key == wanted) {
            return Ok(known.clone());
        }
        let name = label.operator.filter(|_| label.order > 0).unwrap_or(self.config.name());
        let traced = match &self.body {
            // Its backward kernel is found by name, and could not read what this build has saved.
            _ if self.config.has(Traits::GRADIENT) && !self.config.is_current() => Err(
                remx_abi::error!("a plugin has replaced the operator; run the forward pass again"),
            ),
            _ if self.config.has(Traits::GRADIENT) => recipe::trace_gradient(self, wanted),
            Some(body) => recipe::derive_gradient(self, &body.graph, wanted),
            None => return Err(Label { operator: Some(name), ..label.clone() }.no_derivative()),
        };
        let blame = format!("the {} of {name}", label.derivative());
        let gradient = Arc::new(traced.map_err(|error| error.within(blame))?);
        self.gradients.lock().push((wanted.to_vec(), gradient.clone()));
        Ok(gradient)
    }

    /// Who takes these inputs, and the outputs' storage. `wished` is that of the destinations.
    pub(super) fn infer_storage(
        &self,
        inputs: &[StorageKind],
        wished: &[StorageKind],
    ) -> Result<(Handler, Vec<StorageKind>)> {
        let (handler, mut outputs) = self.choose_handler(inputs, wished)?;
        if let (Handler::Own, Some(Recipe { graph, .. })) = (handler, &self.body) {
            let kinds = graph.infer_storage(inputs)?;
            outputs = graph.outputs.iter().map(|&value| kinds[value]).collect();
        }
        Ok((handler, outputs))
    }

    /// Whether dense inputs give a sparse output. The rule may be a frontend's callback, so it is not
    /// asked before there are such inputs.
    pub(super) fn makes_sparse(&self) -> bool {
        let check = || {
            let inner = self.body.iter().flat_map(|body| &body.graph.nodes);
            let body_does = || inner.filter_map(|node| node.op()).any(|op| op.makes_sparse());
            // A rule may refuse dense inputs, which the dense kernel then reports.
            (self.has_sparse_kernel() || self.config.has(Traits::MAKES_SPARSE) || body_does())
                && (self.infer_storage(&vec![StorageKind::DENSE; self.inputs.len()], &[]))
                    .is_ok_and(|(_, outputs)| outputs.iter().any(|kind| kind.is_sparse()))
        };
        self.makes_sparse.get().copied().unwrap_or_else(|| memo(&self.makes_sparse, check))
    }
}

/// Lets equal nodes share an [`Op`], which is then prepared and differentiated once.
pub(crate) struct SharedOps(Mutex<Cache<Arc<Op>>>);

impl SharedOps {
    /// Keeps at least the last `count`.
    pub fn new(count: usize) -> Self {
        Self(Cache::new(count).into())
    }

    /// As [`Op::new`]. `config` is for that operator and those attributes.
    pub fn get(
        &self,
        (slot, attrs): (&Slot, &[Attr]),
        mode: Mode,
        inputs: Vec<Spec>,
        given: &[Option<Spec>],
        config: impl FnOnce() -> Result<Arc<Config>>,
    ) -> Result<Arc<Op>> {
        let pairs = attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str()));
        let outputs = given.iter().map(|spec| spec.as_ref().map(|it| (it.shape(), it.dtype())));
        let key = Key::of_call(
            slot,
            pairs,
            mode,
            inputs.iter().map(|it| (it.shape(), it.dtype())),
            outputs,
        );
        if let Some(known) = self.0.lock().get(&key) {
            return Ok(known);
        }
        let op = Op::new(config()?, mode, inputs, given)?;
        if !op.contains(Traits::STATEFUL) {
            let evicted = self.0.lock().insert(&key, op.clone());
            drop(evicted);
        }
        Ok(op)
    }
}

fn updates_statistics(op: &Prepared) -> bool {
    op.config.has(Traits::KEEPS_STATISTICS) && op.mode.has(Mode::LEARNING)
}

fn in_mode(op: &Prepared, mode: Mode) -> Result<Arc<Op>> {
    let outputs: Vec<_> = op.outputs.iter().cloned().map(Some).collect();
    Op::new(op.config.clone(), mode, op.inputs.clone(), &outputs)
}

/// Infers the outputs, and chooses a kernel. On a GPU, one for the CPU is the last resort.
fn choose_body(op: &mut Prepared, given: &[Option<Spec>]) -> Result<Option<Recipe>> {
    let config = op.config.clone();
    if config.has(Traits::READS_DATA) {
        return op.infer_outputs(given, &[]).map(|()| None);
    }
    let mut body = config.has(Traits::TRACED_SHAPES).then(|| recipe::trace_body(op)).transpose()?;
    let made = |body: &Option<Recipe>| body.as_ref().map_or(Vec::new(), Recipe::output_specs);
    op.infer_outputs(given, &made(&body))?;
    if updates_statistics(op) {
        let alone = in_mode(op, op.mode.with(Mode::LEARNING, false))?;
        return recipe::trace_with_update(alone).map(Some);
    }
    if config.has(Traits::COMPOSITION) && body.is_none() {
        body = Some(recipe::trace_body(op)?);
    }
    let is_for_gpu = op.mode.has(Mode::GPU);
    if is_for_gpu {
        op.choose_kernel(DeviceKind::GPU)?;
        if !op.is_on_gpu && body.is_none() {
            body = recipe::trace_lowering(op)?;
        }
    }
    if !(op.is_on_gpu || is_for_gpu && body.is_some()) {
        op.choose_kernel(DeviceKind::CPU)?;
    }
    for (made, output) in made(&body).iter().zip(&op.outputs) {
        ensure!(made == output, "its body gives {made}, but the output is {output}");
    }
    Ok(body)
}
