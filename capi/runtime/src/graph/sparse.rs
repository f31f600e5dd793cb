//! Calls with sparse operands: through a kernel that takes them, or else on dense copies.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use remx_abi::{Device, DeviceKind, Mode, Result, StorageKind, bail, role};

use super::launch::launch;
use super::observe::{Detour, detour};
use super::{Op, eager};
use crate::array::{Array, copy};
use crate::engine::{self, Launch};
use crate::operator::Handler;

/// Copies between arrays of one shape and type, and of any storage.
pub(crate) fn assign(from: &Array, to: &Array) -> Result<()> {
    if from.is_sparse() || to.is_sparse() {
        return eager::run_role(
            role::CAST_STORAGE,
            &[("stype", to.storage_kind().name())],
            &[from],
            to,
        );
    }
    copy(from, to);
    Ok(())
}

fn converted(array: &Array, kind: StorageKind) -> Result<Array> {
    if array.storage_kind() == kind {
        return Ok(array.clone());
    }
    let copy = Array::with_storage(&array.spec(), kind, array.result_device())?;
    assign(array, &copy).map(|()| copy)
}

fn warn_of_fallback(op: &Arc<Op>, inputs: &[StorageKind]) {
    static WARNED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let name = op.config.name();
    let is_first = || WARNED.try_lock().is_some_and(|mut warned| warned.insert(name));
    let is_muted = || !remx_abi::environment_switch("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", true);
    let has_copies = inputs.iter().any(|kind| kind.is_sparse());
    if has_copies && !op.config.operator.schema.internal && is_first() && !is_muted() {
        remx_registry::warn(format_args!(
            "{name} has no sparse kernel for the inputs {inputs:?}, so it runs on dense copies"
        ));
    }
}

/// As [`eager::run`].
pub(super) fn run(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let mut operands = inputs.iter().copied().chain(destinations.iter().flatten());
    if device.kind == DeviceKind::GPU || op.mode.has(Mode::GPU) || operands.any(Array::is_on_gpu) {
        return run_through_cpu(op, inputs, destinations, unused, device);
    }
    let kinds: Vec<_> = inputs.iter().map(|input| input.storage_kind()).collect();
    let wish = |to: &Option<Array>| to.as_ref().map_or(StorageKind::UNKNOWN, Array::storage_kind);
    let (handler, inferred) =
        op.infer_storage(&kinds, &destinations.iter().map(wish).collect::<Vec<_>>())?;
    let destination = |index: usize| destinations.get(index).and_then(Option::as_ref);
    let results = match (handler, &op.body) {
        (Handler::Dense, _) => {
            if op.config.operator.schema.role == role::CAST_STORAGE {
                bail!(
                    "no loaded plugin converts {} arrays to {}; is {} missing?",
                    kinds[0],
                    inferred[0],
                    remx_platform::library::file_name("remx_sparse")
                );
            }
            warn_of_fallback(op, &kinds);
            let copied = inputs.iter().filter(|input| input.is_sparse()).map(|input| input.shape());
            let _detour = (copied.clone().next())
                .and_then(|_| detour(Detour::Dense, op.config.name(), copied));
            run_dense(op, inputs, destinations, unused, device)?
        }
        (Handler::Own, Some(body)) => {
            body.run(inputs.iter().copied().cloned().collect(), &[], inferred.len(), device)?
        }
        _ => {
            let in_place = op.works_in_place(handler);
            let mut outputs: Vec<Array> = Vec::new();
            for (index, (spec, &kind)) in op.outputs.iter().zip(&inferred).enumerate() {
                let is_usable = |to: &&Array| {
                    let clashes =
                        |input: &&Array| input.overlaps(to) && !(in_place && input.is_same(to));
                    to.storage_kind() == kind
                        && !inputs.iter().any(clashes)
                        && !outputs.iter().any(|other| other.overlaps(to))
                };
                let given = destination(index).filter(is_usable).cloned();
                let output = given.map_or_else(|| Array::with_storage(spec, kind, device), Ok);
                outputs.push(output.map_err(|error| op.config.blame(error))?);
            }
            let written = &Vec::from_iter(&outputs);
            launch(op, &Launch { handler, inputs, outputs: written, unused, layer: None })?;
            outputs
        }
    };
    let deliver = |(index, (result, kind)): (usize, (Array, StorageKind))| match destination(index)
    {
        Some(to) if to.is_same(&result) => Ok(result),
        Some(to) => assign(&result, to).map(|()| to.clone()),
        None => converted(&result, kind),
    };
    results.into_iter().zip(inferred).enumerate().map(deliver).collect()
}

/// No sparse kernel is for a GPU.
fn run_through_cpu(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let schema = &op.config.operator.schema;
    if ![role::COPY, role::CAST_STORAGE].contains(&schema.role.as_str()) {
        engine::warn_of_copies(op, "has sparse operands");
    }
    let _detour = detour(Detour::Cpu, op.config.name(), []);
    // An update in place must find its output to be its input.
    let mut copies: Vec<(&Array, Array)> = Vec::new();
    for array in inputs.iter().copied().chain(destinations.iter().flatten()) {
        if array.is_on_gpu() && !copies.iter().any(|(known, _)| known.is_same(array)) {
            copies.push((array, array.duplicate_on(Device::CPU)?));
        }
    }
    let own = |array: &Array| {
        let copy = copies.iter().find(|(known, _)| known.is_same(array));
        copy.map_or(array, |(_, copy)| copy).clone()
    };
    let own_inputs: Vec<Array> = inputs.iter().map(|input| own(input)).collect();
    let places: Vec<_> = destinations.iter().map(|to| to.as_ref().map(own)).collect();
    let operands: Vec<&Array> = own_inputs.iter().collect();
    let results = run(&op.on_cpu()?, &operands, &places, unused, Device::CPU)?;
    for &index in op.config.mutated.iter().filter(|&&index| inputs[index].is_on_gpu()) {
        own_inputs[index].copy_to(inputs[index])?;
    }
    let deliver = |(index, result): (usize, Array)| match destinations.get(index) {
        Some(Some(to)) if to.is_on_gpu() => result.copy_to(to).map(|()| to.clone()),
        Some(Some(_)) => Ok(result),
        _ => result.duplicate_on(device),
    };
    results.into_iter().enumerate().map(deliver).collect()
}

fn run_dense(
    op: &Arc<Op>,
    inputs: &[&Array],
    destinations: &[Option<Array>],
    unused: &[bool],
    device: Device,
) -> Result<Vec<Array>> {
    let copies = inputs.iter().map(|input| converted(input, StorageKind::DENSE));
    let copies = copies.collect::<Result<Vec<_>>>().map_err(|error| op.config.blame(error))?;
    let dense: Vec<_> =
        destinations.iter().map(|to| to.clone().filter(|to| !to.is_sparse())).collect();
    let results = eager::run_dense(op, &copies.iter().collect::<Vec<_>>(), &dense, unused, device)?;
    for &index in op.config.mutated.iter().filter(|&&index| inputs[index].is_sparse()) {
        assign(&copies[index], inputs[index])?;
    }
    Ok(results)
}
