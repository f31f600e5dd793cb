//! Calls of single operators.

use std::cell::RefCell;
use std::sync::Arc;

use remx_abi::{Attr, DType, Device, DeviceKind, Mode, Result, Spec, Tuple, ensure, error, role};
use remx_registry::Slot;
use smallvec::SmallVec;

use crate::array::{Array, check_device};
use crate::autograd::{Reach, Tracked};
use crate::cache::{Cache, Key};
use crate::caller::Caller;
use crate::graph::Labels;
use crate::handle::NdArray;
use crate::op::{Config, Prepared, by_role};
use crate::{engine, gpu, mode, sparse};

/// Finds an operator that a user may call.
pub fn operator(name: &str) -> Result<&'static Slot> {
    crate::op::by_name(name)
}

/// Runs an operator, and records it if this thread is recording. It writes to `outputs`, or if
/// there are none returns new arrays.
pub fn invoke(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    inputs: &[&NdArray],
    outputs: &[&NdArray],
) -> Result<Vec<NdArray>> {
    let mut call = Invocation::new(inputs, outputs);
    call.read_handles().map_err(|error| error.within(slot.operator().name))?;
    let device = call.device().map_or_else(|| device_attr(attrs), Ok);
    let caller = call.caller(device.map_err(|error| error.within(slot.operator().name))?);
    let op = prepare(slot, attrs, caller.mode, &call.inputs, &call.destinations)?;
    let (visible, all) = (op.config.visible, op.config.outputs().len());
    let count = outputs.len();
    ensure!(
        [0, visible, all].contains(&count),
        "{} has {visible} outputs, but got {count}",
        op.config.name()
    );
    let mut results = caller.call(&op, &call.inputs, &call.destinations)?;
    results.truncate(visible.max(count));
    Ok(call.finish(results))
}

/// The operands of a call from a frontend.
pub(crate) struct Invocation<'a> {
    pub recording: bool,
    pub inputs: SmallVec<[Tracked; 3]>,
    pub destinations: SmallVec<[Option<Array>; 1]>,
    handles: [&'a [&'a NdArray]; 2],
}

impl<'a> Invocation<'a> {
    /// It has no operands until [`Self::read_handles`]. Filling it in place spares a small call
    /// two copies.
    #[inline(always)]
    pub fn new(inputs: &'a [&'a NdArray], outputs: &'a [&'a NdArray]) -> Self {
        let (recording, handles) = (mode::is_recording(), [inputs, outputs]);
        Self { recording, inputs: SmallVec::new(), destinations: SmallVec::new(), handles }
    }

    #[inline(always)]
    pub fn read_handles(&mut self) -> Result<()> {
        let (recording, [inputs, outputs]) = (self.recording, self.handles);
        for (index, input) in inputs.iter().enumerate() {
            let operand = input.operand(recording);
            self.inputs.push(operand.map_err(|error| error.within(format_args!("input {index}")))?);
        }
        if recording && mode::is_numpy() {
            self.inputs.iter().for_each(Tracked::note_numpy_use);
        }
        outputs.iter().for_each(|output| self.destinations.push(output.get()));
        if recording && !outputs.is_empty() { self.check_recorded_write() } else { Ok(()) }
    }

    fn is_in_place(&self) -> bool {
        let [inputs, outputs] = self.handles;
        outputs.iter().any(|&output| inputs.iter().any(|&input| std::ptr::eq(input, output)))
    }

    /// Under `record()` any array may be written, unless a gradient flows through its old contents.
    /// One that is updated from itself keeps no history, so that a counter does not grow.
    fn check_recorded_write(&mut self) -> Result<()> {
        let loses_history = self.handles[1].iter().any(|output| output.reach() == Reach::Gradient);
        let is_in_place = self.is_in_place();
        let flows = self.inputs.iter().any(|input| input.reach() == Reach::Gradient);
        // Programs match on the words of this message, so they are MXNet's.
        ensure!(
            !(loses_history || is_in_place && flows),
            "Inplace operations (+=, -=, x[:]=, etc) are not supported when recording with autograd."
        );
        if is_in_place {
            self.inputs.iter_mut().for_each(|input| input.entry = None);
        }
        Ok(())
    }

    /// Where new outputs go: with the first operand that is on a GPU, or else with the first.
    pub fn device(&self) -> Option<Device> {
        let mut arrays =
            self.inputs.iter().map(|input| &input.array).chain(self.destinations.iter().flatten());
        let on_gpu = gpu::is_in_use().then(|| arrays.clone().find(|array| array.is_on_gpu()));
        on_gpu.flatten().or_else(|| arrays.next()).map(Array::result_device)
    }

    pub fn caller(&self, device: Device) -> Caller {
        let mode = mode::on(device);
        let mode = mode.with(Mode::LEARNING, self.recording && mode.has(Mode::TRAINING));
        Caller { mode, device, recording: self.recording, labels: Labels::AtForward }
    }

    /// Hands the results to the given outputs, or returns them if there are none.
    pub fn finish(&self, results: Vec<Tracked>) -> Vec<NdArray> {
        let results = results.into_iter();
        let results = results.map(|it| if self.recording { it.or_constant() } else { it });
        let outputs = self.handles[1];
        if outputs.is_empty() {
            return results.map(NdArray::from).collect();
        }
        let is_in_place = self.is_in_place();
        for (output, result) in outputs.iter().zip(results) {
            if !is_in_place {
                output.note_overwritten(result.reach() == Reach::Gradient);
            }
            output.receive(result);
        }
        Vec::new()
    }
}

/// An operator without operands is told its device as `ctx`, such as `cpu(1)`.
fn device_attr(attrs: &[(&str, &str)]) -> Result<Device> {
    let Some(&(_, text)) =
        attrs.iter().find(|(key, text)| *key == "ctx" && !["", "None"].contains(text))
    else {
        return Ok(Device::CPU);
    };
    let parse = || {
        let (kind, id) = text.strip_suffix(')')?.split_once('(')?;
        Some(Device {
            kind: DeviceKind::ALL.into_iter().find(|known| known.name() == kind)?,
            id: id.parse().ok()?,
        })
    };
    let device = parse().ok_or_else(|| {
        error!("parameter ctx cannot be '{text}'; expected a device such as cpu(0)")
    })?;
    check_device(device).map(|()| device)
}

/// Parses, infers and chooses a kernel once for each case that this thread meets.
pub(crate) fn prepare(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    mode: Mode,
    inputs: &[impl AsRef<Array>],
    given: &[Option<Array>],
) -> Result<Arc<Prepared>> {
    let mut operands = inputs.iter().map(AsRef::as_ref).chain(given.iter().flatten());
    let is_on_gpu = gpu::is_in_use() && operands.any(Array::is_on_gpu);
    let mode = if is_on_gpu { mode.with(Mode::GPU, true) } else { mode };
    let given =
        given.iter().map(|array| array.as_ref().map(|array| (array.shape(), array.dtype())));
    prepare_for(slot, attrs, mode, inputs, given)
}

/// `given` has the shapes and types of the first outputs, where the caller knows them.
pub(crate) fn prepare_for<'a>(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    mode: Mode,
    inputs: &'a [impl AsRef<Array>],
    given: impl Iterator<Item = Option<(&'a [usize], DType)>> + Clone,
) -> Result<Arc<Prepared>> {
    thread_local!(static CACHE: RefCell<Cache<Arc<Prepared>>> = RefCell::new(Cache::new(1024)));
    let mut key = Key::new(mode);
    [std::ptr::from_ref(slot).addr(), attrs.len(), inputs.len()]
        .into_iter()
        .for_each(|number| key.number(number));
    attrs.iter().flat_map(|&(name, value)| [name, value]).for_each(|text| key.text(text));
    inputs.iter().map(AsRef::as_ref).for_each(|input| key.tensor(input.shape(), input.dtype()));
    for output in given.clone() {
        match output {
            Some((shape, dtype)) => key.tensor(shape, dtype),
            None => key.number(usize::MAX),
        }
    }
    if let Some(known) = CACHE.with_borrow_mut(|cache| cache.get(&key)) {
        return Ok(known);
    }
    let config = Config::from_user(slot, attrs.iter().copied(), Some(inputs.len()))?;
    let given: Vec<_> =
        given.map(|output| output.map(|(shape, dtype)| Spec::new(shape, dtype))).collect();
    let op = Prepared::new(
        config,
        mode,
        inputs.iter().map(|input| input.as_ref().spec()).collect(),
        &given,
    )?;
    if !op.is_stateful() {
        drop(CACHE.with_borrow_mut(|cache| cache.insert(&key, op.clone())));
    }
    Ok(op)
}

/// Computes all outputs of `op`, in the destinations where there are any.
pub(crate) fn run<'a>(
    op: &Prepared,
    inputs: impl Iterator<Item = &'a Array>,
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let _span = crate::profiler::span(op);
    let inputs: SmallVec<[&Array; 4]> = inputs.collect();
    let mut operands = inputs.iter().copied().chain(destinations.iter().flatten());
    match operands.any(Array::is_sparse) || op.makes_sparse() {
        true => sparse::run(op, &inputs, destinations, unused, device),
        false => run_dense(op, &inputs, destinations, unused, device),
    }
}

pub(crate) fn run_dense(
    op: &Prepared,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    if let Some(body) = op.expansion() {
        return body.plan().run(
            inputs.iter().copied().cloned().collect(),
            destinations,
            op.outputs.len(),
            device,
        );
    }
    let output = |(index, spec)| match destinations.get(index) {
        Some(Some(destination)) => Ok(Array::clone(destination)),
        _ => Array::for_spec(spec, device).map_err(|error| op.config.blame(error)),
    };
    let mut outputs = Vec::with_capacity(op.outputs.len());
    for numbered in op.outputs.iter().enumerate() {
        outputs.push(output(numbered)?);
    }
    engine::execute(op, inputs, &outputs.iter().collect::<SmallVec<[_; 4]>>(), unused)?;
    Ok(outputs)
}

/// Runs the operator of a role, unrecorded.
pub(crate) fn run_role(
    role: &str,
    attrs: &[(&str, &str)],
    inputs: &[&Array],
    output: &Array,
) -> Result<()> {
    let destination = [Some(output.clone())];
    let op = prepare(by_role(role)?, attrs, mode::current(), inputs, &destination)?;
    run(&op, inputs.iter().copied(), &destination, &[], output.device()).map(drop)
}

pub(crate) fn fill_attrs(spec: &Spec, value: f64) -> Vec<Attr> {
    let shape = Attr::new("shape", Tuple(spec.shape()).to_string());
    vec![shape, Attr::new("dtype", spec.dtype().name()), Attr::new("value", value.to_string())]
}

pub(crate) fn filled(spec: &Spec, value: f64, device: Device) -> Result<Array> {
    let (array, attrs) = (Array::for_spec(spec, device)?, fill_attrs(spec, value));
    let attrs: Vec<_> = attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
    run_role(role::FILL, &attrs, &[], &array)?;
    Ok(array)
}

/// Copies between arrays of one shape, and converts the type.
pub fn copy(from: &Array, to: &Array) -> Result<()> {
    run_role(role::COPY, &[], &[from], to)
}
