//! A frontend's call of an operator.

use remx_abi::{Device, DeviceKind, Mode, Result, ensure, error};
use remx_registry::Slot;
use smallvec::SmallVec;

use super::{Caller, NdArray, Reach, Tracked};
use crate::array::Array;
use crate::base::mode;
use crate::device::{check_device, gpu};
use crate::graph::eager::prepare_call;
use crate::graph::{Op, Saving};

/// Runs an operator, and records it if this thread is recording. It writes to `outputs`, or if
/// there are none returns new arrays.
pub fn invoke(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    inputs: &[&NdArray],
    outputs: &[&NdArray],
) -> Result<Vec<NdArray>> {
    invoke_saving(slot, attrs, inputs, outputs, Saving::Everything, |_| {})
}

/// `inspect` is shown the prepared operator.
#[inline(always)]
pub(super) fn invoke_saving(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    inputs: &[&NdArray],
    outputs: &[&NdArray],
    saving: Saving,
    inspect: impl FnOnce(&Op),
) -> Result<Vec<NdArray>> {
    let mut call = Invocation::new(inputs, outputs);
    call.read_handles().map_err(|error| error.within(slot.operator().name))?;
    let device = call.device().map_or_else(|| device_attr(attrs), Ok);
    let caller = call.caller(device.map_err(|error| error.within(slot.operator().name))?);
    let caller = Caller { saving, ..caller };
    let is_update = call.is_update();
    let op = prepare_call(slot, attrs, caller.mode, &call.inputs, &call.destinations, is_update)?;
    inspect(&op);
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

    fn is_update(&self) -> bool {
        let [[input, ..], [output, ..]] = self.handles else { return false };
        let inputs = self.inputs.iter().map(|input| &input.array);
        let mut operands = inputs.chain(self.destinations.iter().flatten());
        std::ptr::eq(*input, *output) && !self.recording && !operands.any(Array::is_sparse)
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
        Caller { mode, device, recording: self.recording, saving: Saving::Everything }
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
