//! Modes, variables and backward passes.

use std::ffi::c_int;

use remx_abi::{Result, bail};
use remx_runtime::autograd::NdArray;
use remx_runtime::autograd::{self, Head, Request};
use remx_runtime::base::mode::{self, NumpyShape};
use remx_runtime::symbol::SymbolCell;

use crate::ffi::{Handle, List, New, NewList, Out, slot, status};
use crate::library::with_plugins;

#[unsafe(no_mangle)]
extern "C" fn MXAutogradSetIsRecording(on: c_int, former: Out<c_int>) -> c_int {
    status(|| former.set(mode::set_recording(on != 0).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradSetIsTraining(on: c_int, former: Out<c_int>) -> c_int {
    status(|| former.set(mode::set_training(on != 0).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradIsRecording(out: Out<bool>) -> c_int {
    status(|| out.set(mode::is_recording()))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradIsTraining(out: Out<bool>) -> c_int {
    status(|| out.set(mode::is_training()))
}

#[unsafe(no_mangle)]
extern "C" fn MXIsNumpyShape(out: Out<c_int>) -> c_int {
    status(|| out.set(mode::numpy_shape() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn MXSetIsNumpyShape(scope: c_int, former: Out<c_int>) -> c_int {
    status(|| {
        let scope = match scope {
            0 => NumpyShape::Off,
            1 => NumpyShape::ThisThread,
            2 => NumpyShape::Global,
            _ => bail!("{scope} is not a NumPy shape mode; expected 0, 1 or 2"),
        };
        former.set(mode::set_numpy_shape(scope) as c_int)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradMarkVariables(
    count: u32,
    variables: List<Handle<NdArray>>,
    requests: List<u32>,
    gradients: List<Handle<NdArray>>,
) -> c_int {
    status(|| {
        let pairs = variables.values(count)?.into_iter().zip(gradients.values(count)?);
        pairs.zip(requests.get(count)?).try_for_each(|((variable, gradient), &request)| {
            autograd::mark_variable(variable, gradient, Request::from_code(request)?)
        })
    })
}

fn heads<'a>(
    count: u32,
    outputs: &'a List<Handle<NdArray>>,
    gradients: &'a List<Handle<NdArray>>,
) -> Result<Vec<Head<'a>>> {
    Ok(outputs.values(count)?.into_iter().zip(gradients.optional_values(count)?).collect())
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradBackward(
    count: u32,
    outputs: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    retain: c_int,
) -> c_int {
    with_plugins(|| autograd::backward(&heads(count, &outputs, &gradients)?, retain != 0, false))
}

#[unsafe(no_mangle)]
extern "C" fn MXAutogradComputeGradient(count: u32, outputs: List<Handle<NdArray>>) -> c_int {
    MXAutogradBackward(count, outputs, List::NULL, 0)
}

/// Each operator's gradient follows the mode that it ran in, so `is_training` is not read.
#[unsafe(no_mangle)]
extern "C" fn MXAutogradBackwardEx(
    count: u32,
    outputs: List<Handle<NdArray>>,
    gradients: List<Handle<NdArray>>,
    variable_count: u32,
    variables: List<Handle<NdArray>>,
    retain: c_int,
    create_graph: c_int,
    _is_training: c_int,
    results: NewList<NdArray>,
    storage_types: Out<*const c_int>,
) -> c_int {
    with_plugins(|| {
        let (heads, variables) =
            (heads(count, &outputs, &gradients)?, variables.values(variable_count)?);
        if variables.is_empty() {
            return autograd::backward(&heads, retain != 0, create_graph != 0);
        }
        let found = autograd::gradients(&heads, &variables, retain != 0, create_graph != 0)?;
        let slot = slot!();
        storage_types.set(slot.list(found.iter().map(crate::ndarray::storage_code)))?;
        results.hand_all(slot, found)
    })
}

/// The recorded operations that have led to an array.
#[unsafe(no_mangle)]
extern "C" fn MXAutogradGetSymbol(array: Handle<NdArray>, out: New<SymbolCell>) -> c_int {
    status(|| out.hand(autograd::symbol_of(array.get()?)?.into()))
}

/// Gives null for an array that wants no gradient.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetGrad(array: Handle<NdArray>, out: New<NdArray>) -> c_int {
    status(|| out.hand_optional(autograd::gradient_of(array.get()?).map(NdArray::from)))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetGradState(array: Handle<NdArray>, out: Out<c_int>) -> c_int {
    status(|| out.set(autograd::is_gradient_fresh(array.get()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySetGradState(array: Handle<NdArray>, fresh: c_int) -> c_int {
    status(|| autograd::set_gradient_fresh(array.get()?, fresh != 0))
}
