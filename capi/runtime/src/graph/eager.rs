//! Calls of single operators on arrays.

use std::cell::RefCell;
use std::sync::Arc;

use remx_abi::{Attr, DType, Device, Mode, Result, Spec, Traits, Tuple, role};
use remx_registry::Slot;
use smallvec::SmallVec;

use super::launch::launch;
use super::observe::{self, Check};
use super::{Op, sparse};
use crate::array::Array;
use crate::base::cache::{Cache, Key};
use crate::base::mode;
use crate::device::gpu;
use crate::engine::Launch;
use crate::operator::{Config, Handler, by_role};

/// Parses, infers and chooses a kernel once for each case that this thread meets.
pub(crate) fn prepare(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    mode: Mode,
    inputs: &[impl AsRef<Array>],
    given: &[Option<Array>],
) -> Result<Arc<Op>> {
    prepare_call(slot, attrs, mode, inputs, given, false)
}

/// As [`prepare`]. An *update* is a call on dense arrays that writes its first input and is not recorded.
/// An optimizer's is a new case with each learning rate, so it is prepared [only to run](Op::only_to_run).
pub(crate) fn prepare_call(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    mode: Mode,
    inputs: &[impl AsRef<Array>],
    given: &[Option<Array>],
    is_update: bool,
) -> Result<Arc<Op>> {
    let mut operands = inputs.iter().map(AsRef::as_ref).chain(given.iter().flatten());
    let is_on_gpu = gpu::is_in_use() && operands.any(Array::is_on_gpu);
    let mode = if is_on_gpu { mode.with(Mode::GPU, true) } else { mode };
    let given =
        given.iter().map(|array| array.as_ref().map(|array| (array.shape(), array.dtype())));
    prepare_for(slot, attrs, mode, inputs, given, is_update)
}

/// `given` has the shapes and types of the first outputs, where the caller knows them.
pub(crate) fn prepare_for<'a>(
    slot: &'static Slot,
    attrs: &[(&str, &str)],
    mode: Mode,
    inputs: &'a [impl AsRef<Array>],
    given: impl Iterator<Item = Option<(&'a [usize], DType)>> + Clone,
    is_update: bool,
) -> Result<Arc<Op>> {
    // An update of all weights takes as much memory as many other operators.
    thread_local! {
        static CACHE: RefCell<Cache<Arc<Op>>> =
            RefCell::new(Cache::weighing(1024, |op| 1 + op.inputs.len() / 4));
    }
    let layouts = inputs.iter().map(AsRef::as_ref).map(|input| (input.shape(), input.dtype()));
    let mut key = Key::of_call(slot, attrs.iter().copied(), mode, layouts, given.clone());
    key.number(is_update.into());
    if let Some(known) = CACHE.with_borrow_mut(|cache| cache.get(&key)) {
        return Ok(known);
    }
    let config = Config::from_user(slot, attrs.iter().copied(), Some(inputs.len()))?;
    let given: Vec<_> =
        given.map(|output| output.map(|(shape, dtype)| Spec::new(shape, dtype))).collect();
    let make = if is_update { Op::only_to_run } else { Op::new };
    let op =
        make(config, mode, inputs.iter().map(|input| input.as_ref().spec()).collect(), &given)?;
    if !op.contains(Traits::STATEFUL) {
        drop(CACHE.with_borrow_mut(|cache| cache.insert(&key, op.clone())));
    }
    Ok(op)
}

/// Computes all outputs of `op`, in the destinations where there are any.
pub(crate) fn run<'a>(
    op: &Arc<Op>,
    inputs: impl Iterator<Item = &'a Array>,
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let _span = crate::profiler::span(op.config.name());
    let inputs: SmallVec<[&Array; 4]> = inputs.collect();
    match observe::is_on() {
        true => run_observed(op, &inputs, destinations, unused, device),
        false => run_any_storage(op, &inputs, destinations, unused, device),
    }
}

#[cold]
#[inline(never)]
fn run_observed(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let _call = observe::in_call(Some(op));
    let run = || run_any_storage(op, inputs, destinations, unused, device);
    if Check::is_due() { Check::call(op, inputs, destinations, run) } else { run() }
}

#[inline(always)]
fn run_any_storage(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let mut operands = inputs.iter().copied().chain(destinations.iter().flatten());
    match operands.any(Array::is_sparse) || op.makes_sparse() {
        true => sparse::run(op, inputs, destinations, unused, device),
        false => run_dense(op, inputs, destinations, unused, device),
    }
}

pub(super) fn run_dense(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    if let Some(body) = op.expansion() {
        return body.run(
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
    let written: SmallVec<[_; 4]> = outputs.iter().collect();
    launch(
        op,
        &Launch { handler: Handler::Dense, inputs, outputs: &written, unused, layer: None },
    )?;
    drop(written);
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

/// The role and the attributes that make an array of one value.
pub(super) fn fill(spec: &Spec, value: f64) -> (&'static str, Vec<Attr>) {
    let shape = Attr::new("shape", Tuple(spec.shape()).to_string());
    let dtype = Attr::new("dtype", spec.dtype().name());
    (role::FILL, vec![shape, dtype, Attr::new("value", value.to_string())])
}

pub(crate) fn filled(spec: &Spec, value: f64, device: Device) -> Result<Array> {
    let (array, (role, attrs)) = (Array::for_spec(spec, device)?, fill(spec, value));
    let attrs: Vec<_> = attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
    run_role(role, &attrs, &[], &array)?;
    Ok(array)
}

/// Copies between arrays of one shape, and converts the type.
pub fn copy(from: &Array, to: &Array) -> Result<()> {
    run_role(role::COPY, &[], &[from], to)
}
