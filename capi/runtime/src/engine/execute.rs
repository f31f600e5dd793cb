//! One run of one kernel.

use std::cell::RefCell;
use std::sync::Arc;

use remx_abi::{
    Device, Frame, KernelCall, Mode, Object, Result, Tensor, TensorFlags, Traits, ensure, role,
};
use smallvec::SmallVec;

use super::placement::{Home, warn_of_copies};
use super::random;
use crate::array::holder::Lends;
use crate::array::{Array, Claims, DeferredError, Held, copy, mark_written, transfer};
use crate::device::gpu;
use crate::operator::{Handler, Prepared};

/// One call of a prepared operator, on arrays of the shapes and types that it was prepared for.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub handler: Handler,
    pub inputs: &'a [&'a Array],
    pub outputs: &'a [&'a Array],
    /// For the first outputs, whether nothing will read them.
    pub unused: &'a [bool],
    /// The user's layer, for an error to name.
    pub layer: Option<&'a Arc<str>>,
}

impl<'a> Launch<'a> {
    /// Each with whether it is written.
    pub fn operands(&self, op: &Prepared) -> impl Iterator<Item = (&'a Array, bool)> {
        let read = self.inputs.iter().enumerate();
        let read = read.map(|(index, &input)| (input, op.config.mutates(index)));
        read.chain(self.outputs.iter().map(|&output| (output, true)))
    }
}

/// What a [`Frame`] points to.
pub(crate) struct Operands<'a> {
    pub inputs: &'a [&'a Array],
    pub outputs: &'a [&'a Array],
    /// Whether the kernel may have them as whole arrays.
    pub lends_arrays: bool,
    /// The device whose random numbers it draws.
    pub generator: Device,
    /// Attachments that the kernel has been shown, kept alive until it returns.
    pub lent: RefCell<Vec<Arc<Object>>>,
}

/// If the kernel fails, or an input has, the error goes to everything that would have been written.
pub(crate) fn execute(op: &Prepared, launch: &Launch) -> Result<()> {
    let Launch { inputs, outputs, .. } = *launch;
    if launch.handler != Handler::Dense {
        execute_sparse(op, launch);
        return Ok(());
    }
    let home = if gpu::is_in_use() { Home::if_away(op, inputs, outputs) } else { None };
    if let Some(home) = home {
        if let ([from], [to], role::COPY) = (inputs, outputs, &*op.config.operator.schema.role)
            && from.has_spec(&to.spec())
        {
            copy(from, to);
            return Ok(());
        }
        if !home.is_gpu() && inputs.iter().chain(outputs).all(|array| array.size() > 0) {
            warn_of_copies(op, "has no GPU kernel for its operands");
        }
    }
    let claims = Claims::new(launch.operands(op));
    if claims.may_overlap && needs_separating(op, inputs, outputs)? || home.is_some() {
        return execute_on_stand_ins(op, launch, &claims, home);
    }
    while_held(op, &claims, claims.hold(), Lends::Nothing, || run(op, launch, generator(outputs)));
    Ok(())
}

/// A callback may use any array, its own operands above all, so it only waits for them. For any other
/// kernel the locks come back.
#[inline]
fn while_held<'a>(
    op: &Prepared,
    claims: &Claims,
    held: Held<'a>,
    lends: Lends,
    kernel: impl FnOnce(),
) -> Option<Held<'a>> {
    if op.config.has(Traits::REENTRANT) {
        drop(held);
        kernel();
        return None;
    }
    claims.enclose(lends, kernel);
    Some(held)
}

/// Runs a kernel that has taken sparse operands. It may call operators on them while it holds them.
fn execute_sparse(op: &Prepared, launch @ &Launch { inputs, outputs, .. }: &Launch) {
    let claims = Claims::new(launch.operands(op));
    while_held(op, &claims, claims.hold(), Lends::AsHeld, || {
        run(op, launch, generator(outputs));
        outputs.iter().copied().chain(mutated(op, inputs)).for_each(Array::adopt_ordered_parts);
    });
}

fn clashes(op: &Prepared, written: &Array, read: &Array) -> bool {
    written.overlaps(read) && !(op.works_in_place(Handler::Dense) && written.is_same(read))
}

fn mutated<'a>(op: &'a Prepared, inputs: &'a [&Array]) -> impl Iterator<Item = &'a Array> + Clone {
    op.config.mutated.iter().map(|&index| inputs[index])
}

fn needs_separating(op: &Prepared, inputs: &[&Array], outputs: &[&Array]) -> Result<bool> {
    let states: SmallVec<[&Array; 4]> = mutated(op, inputs).collect();
    for (index, state) in states.iter().enumerate() {
        let is_shared = states[..index].iter().any(|other| other.overlaps(state));
        ensure!(!is_shared, "{}: two inputs that it changes share memory", op.config.name());
    }
    Ok((0..inputs.len()).any(|index| input_clashes(op, inputs, index))
        || (0..outputs.len()).any(|index| output_clashes(op, inputs, outputs, index)))
}

fn input_clashes(op: &Prepared, inputs: &[&Array], index: usize) -> bool {
    !op.config.mutates(index) && mutated(op, inputs).any(|state| clashes(op, state, inputs[index]))
}

fn output_clashes(op: &Prepared, inputs: &[&Array], outputs: &[&Array], index: usize) -> bool {
    let output = outputs[index];
    inputs.iter().any(|input| clashes(op, output, input))
        || mutated(op, inputs)
            .chain(outputs[..index].iter().copied())
            .any(|other| other.overlaps(output))
}

/// Gives the kernel stand-ins for the operands that overlap, or are not at its `home`. All is one step
/// to other threads.
fn execute_on_stand_ins(
    op: &Prepared,
    launch @ &Launch { inputs, outputs, unused, .. }: &Launch,
    claims: &Claims,
    home: Option<Home>,
) -> Result<()> {
    let away = |array: &Array| home.filter(|home| home.lacks(array));
    let stand_in = |array: &Array, clashes: bool| {
        let device = away(array).map(|home| home.0).or(clashes.then(|| array.device()));
        device.map(|device| Array::allocate(array.shape(), array.dtype(), device)).transpose()
    };
    let copies = (0..inputs.len()).map(|i| stand_in(inputs[i], input_clashes(op, inputs, i)));
    let copies = copies.collect::<Result<Vec<_>>>()?;
    let scratch =
        (0..outputs.len()).map(|i| stand_in(outputs[i], output_clashes(op, inputs, outputs, i)));
    let scratch = scratch.collect::<Result<Vec<_>>>()?;
    fn own<'a>(arrays: &[&'a Array], stand_ins: &'a [Option<Array>]) -> Vec<&'a Array> {
        arrays.iter().zip(stand_ins).map(|(&array, own)| own.as_ref().unwrap_or(array)).collect()
    }
    let (own_inputs, own_outputs) = (own(inputs, &copies), own(outputs, &scratch));
    // A kernel may leave a part of its output as it was, so the stand-in starts as a copy. That
    // download would swallow a GPU's deferred error, unless an input's download has reported it first.
    let is_read = inputs.iter().any(|input| away(input).is_some());
    let has_contents =
        |output: &Array| is_read && away(output).is_some() && output.version() != Some(0);
    let has_contents: Vec<bool> = outputs.iter().map(|output| has_contents(output)).collect();
    let hand_over = |from: &Array, to: &Array| {
        if !std::ptr::eq(from, to) {
            from.pass_state_to(to);
            // SAFETY: the operands are held at each use, and nothing else knows the stand-ins.
            unsafe { transfer(from, to) }
        }
    };

    let held = claims.hold();
    inputs.iter().zip(&own_inputs).for_each(|(from, to)| hand_over(from, to));
    let kept = (0..outputs.len()).filter(|&i| has_contents[i]);
    kept.for_each(|i| hand_over(outputs[i], own_outputs[i]));
    let own = Launch { inputs: &own_inputs, outputs: &own_outputs, ..*launch };
    let held = while_held(op, claims, held, Lends::Nothing, || run(op, &own, generator(outputs)));
    let _held = held.unwrap_or_else(|| claims.hold());
    op.config.mutated.iter().for_each(|&i| hand_over(own_inputs[i], inputs[i]));
    let used = (0..outputs.len()).filter(|&i| unused.get(i) != Some(&true));
    used.for_each(|i| hand_over(own_outputs[i], outputs[i]));
    Ok(())
}

/// The device whose random numbers a call draws.
fn generator(outputs: &[&Array]) -> Device {
    outputs.first().map_or(Device::CPU, |output| output.device())
}

fn run(op: &Prepared, launch @ &Launch { inputs, outputs, layer, .. }: &Launch, generator: Device) {
    // SAFETY: the operands are held, or belong to a callback.
    let attach_to = |failure: &Arc<DeferredError>, array| unsafe { failure.attach_to(array) };
    let written = outputs.iter().copied().chain(mutated(op, inputs));
    if let Some(failure) = inputs.iter().find_map(|input| DeferredError::of(input)) {
        return written.for_each(|array| attach_to(&failure, array));
    }
    // A kernel checks its operands before it writes, but a callback can stop anywhere.
    let is_callback = op.config.has(Traits::REENTRANT);
    let stays_good: SmallVec<[bool; 8]> =
        outputs.iter().map(|output| mark_written(output) && !is_callback).collect();
    if let Err(error) = call_kernel(op, launch, generator) {
        let lost = outputs.iter().zip(stays_good).filter(|(_, stays_good)| !stays_good);
        lost.for_each(|(output, _)| output.discard_contents());
        let failure = DeferredError::new(match layer {
            Some(layer) => error.within(format_args!("in node '{layer}'")),
            None => error,
        });
        written.for_each(|array| attach_to(&failure, array));
    } else if is_callback {
        for (output, failure) in
            outputs.iter().filter_map(|&out| Some((out, DeferredError::of(out)?)))
        {
            output.discard_contents();
            attach_to(&failure, output);
        }
    }
}

fn lend(array: &Array, writable: bool, unused: bool, shared: TensorFlags) -> Tensor<'_> {
    let flags = shared
        .with(TensorFlags::WRITABLE, writable)
        .with(TensorFlags::UNUSED, unused)
        .with(TensorFlags::ZEROED, writable && array.is_untouched())
        .with(TensorFlags::SPARSE, array.is_sparse());
    Tensor {
        data: array.data(),
        shape: array.shape().into(),
        dtype: array.dtype(),
        device: array.device(),
        flags,
    }
}

fn call_kernel(op: &Prepared, launch: &Launch, generator: Device) -> Result<()> {
    let Launch { handler, inputs, outputs, unused, .. } = *launch;
    // An empty array can have a very long axis, which a kernel would loop over or allocate for.
    let mut written = outputs.iter().copied().chain(mutated(op, inputs));
    let has_effects = op.config.has(Traits::REENTRANT) || outputs.is_empty();
    if matches!(handler, Handler::Dense) && !has_effects && written.all(|array| array.size() == 0) {
        return Ok(());
    }
    let is_reentrant = op.config.has(Traits::REENTRANT);
    let lends_arrays = is_reentrant || !matches!(handler, Handler::Dense);
    let flags = if is_reentrant { TensorFlags::UNLOCKED } else { TensorFlags::REACHABLE };
    let flags = TensorFlags::NONE.with(flags, lends_arrays);
    let lent_inputs: SmallVec<[Tensor; 4]> = inputs
        .iter()
        .enumerate()
        .map(|(i, input)| lend(input, op.config.mutates(i), false, flags))
        .collect();
    let lent_outputs: SmallVec<[Tensor; 4]> = outputs
        .iter()
        .enumerate()
        .map(|(i, output)| lend(output, true, unused.get(i) == Some(&true), flags))
        .collect();
    let operands = Operands { inputs, outputs, lends_arrays, generator, lent: RefCell::default() };
    let call = KernelCall {
        inputs: lent_inputs[..].into(),
        outputs: lent_outputs[..].into(),
        mode: op.mode,
        random_key: if op.config.has(Traits::RANDOM) {
            random::next_key(generator)
        } else {
            [0; 2]
        },
        frame: Frame((&raw const operands).cast()),
    };
    // SAFETY: the arrays are held or belong to a callback, and overlap only as the kernel allows.
    let run = || unsafe { op.run(handler, &call) };
    if is_reentrant {
        crate::base::mode::unrecorded(op.mode.has(Mode::TRAINING), run)
    } else {
        run()
    }
}
