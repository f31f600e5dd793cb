//! Runs a plan on a GPU as one recording of all its kernels, which spares the host their launches.
//!
//! A recording works on fixed addresses. So the first call notes its inputs, and the second sees which
//! have stayed, as weights do. The others are copied to arrays of the recording's own.

use parking_lot::Mutex;
use remx_abi::{Device, Error, Object, Result};

use super::Plan;
use crate::array::{Array, Claims, DeferredError, Identity, backlog, copy, raise};
use crate::device::gpu;

/// For each GPU. It is only ever tried: a thread that finds it busy runs the plan itself.
#[derive(Default)]
pub(crate) struct Replays(Mutex<Vec<(Device, Replay)>>);

struct Replay {
    /// Each input that has been the same array in every call.
    fixed: Vec<Option<Identity>>,
    recording: Option<Recording>,
    has_failed: bool,
}

struct Recording {
    work: Object,
    /// For each input that is not fixed.
    stand_ins: Vec<Option<Array>>,
    outputs: Vec<Array>,
}

impl Replays {
    /// The outputs, in memory of their own. None if the caller must run the plan.
    pub fn run(&self, plan: &Plan, inputs: &[Array], device: Device) -> Result<Option<Vec<Array>>> {
        let suits = |input: &Array| {
            input.has_gpu_memory() && input.device() == device && DeferredError::of(input).is_none()
        };
        let is_possible = inputs.iter().all(suits) && !backlog::is_in_use() && plan.only_queues();
        let Some(mut replays) = self.0.try_lock().filter(|_| is_possible) else { return Ok(None) };
        let Some((_, replay)) = replays.iter_mut().find(|(known, _)| *known == device) else {
            let fixed = inputs.iter().map(|input| Some(input.identity())).collect();
            replays.push((device, Replay { fixed, recording: None, has_failed: false }));
            return Ok(None);
        };
        for (index, (fixed, input)) in replay.fixed.iter_mut().zip(inputs).enumerate() {
            if fixed.take_if(|identity| !identity.is_of(input)).is_some() {
                replay.recording = None;
                replay.has_failed |= plan.mutates(index);
            }
        }
        if replay.recording.is_none() && !replay.has_failed {
            let recording = Recording::new(plan, inputs, &replay.fixed, device);
            replay.recording = recording.inspect_err(warn_of_failure).ok();
            replay.has_failed = replay.recording.is_none();
        }
        replay.recording.as_ref().map(|recording| recording.run(plan, inputs, device)).transpose()
    }
}

fn warn_of_failure(error: &Error) {
    remx_registry::warn(format_args!(
        "a static block could not be captured as a CUDA graph, so its kernels are launched one by one: {error}"
    ));
}

impl Recording {
    fn new(plan: &Plan, inputs: &[Array], fixed: &[Option<Identity>], on: Device) -> Result<Self> {
        let stand_in = |(input, fixed): (&Array, &Option<Identity>)| {
            fixed.is_none().then(|| Array::for_spec(&input.spec(), on)).transpose()
        };
        let stand_ins = inputs.iter().zip(fixed).map(stand_in).collect::<Result<Vec<_>>>()?;
        let operands = inputs.iter().zip(&stand_ins);
        let operands = operands.map(|(input, own)| own.as_ref().unwrap_or(input).clone()).collect();
        let backend = gpu::open(on.id)?;
        backend.begin_capture()(on.id).into_result()?;
        let outputs = plan.run(operands, &[], 0, on);
        let work = backend.end_capture()(on.id).into_result();
        // Nothing has run, so no error may stay on an input. The first one has the cause.
        let written = outputs.iter().flatten().chain(inputs);
        written.map(|array| raise(array.storage())).fold(Ok(()), Result::and)?;
        Ok(Self { outputs: outputs?, work: work?, stand_ins })
    }

    fn run(&self, plan: &Plan, inputs: &[Array], device: Device) -> Result<Vec<Array>> {
        for (input, stand_in) in inputs.iter().zip(&self.stand_ins) {
            stand_in.iter().for_each(|stand_in| copy(input, stand_in));
        }
        let operands = inputs.iter().enumerate().map(|(index, input)| (input, plan.mutates(index)));
        let held = Claims::new(operands).hold();
        // SAFETY: this backend made the recording. It keeps its own arrays, and the others are held.
        unsafe { gpu::open(device.id)?.replay()(&self.work) }.into_result()?;
        drop(held);
        self.outputs.iter().map(Array::duplicate).collect()
    }
}
