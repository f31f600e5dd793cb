//! Calls for another framework's autograd.

use std::ffi::c_int;

use remx_runtime::autograd::{NdArray, invoke_borrowing};
use remx_runtime::operator::by_name;

use crate::ffi::{Handle, List, NewList, Out, Text, pairs, slot};
use crate::library::with_plugins;

/// As `MXImperativeInvoke`, but what a recorded call saves is never copied, so the caller must keep it
/// from being written. `MXAutogradBackwardEx` returns the gradients of the inputs that are `wanted`.
///
/// `uses` has bits for each input and then each output: 1 if it is saved, 2 if the operator may have
/// changed it, and 4 if a gradient flows through it.
#[unsafe(no_mangle)]
extern "C" fn RemxInvokeBorrowing(
    name: Text,
    input_count: u32,
    inputs: List<Handle<NdArray>>,
    wanted: List<bool>,
    attr_count: u32,
    keys: List<Text>,
    values: List<Text>,
    output_count: Out<u32>,
    outputs: NewList<NdArray>,
    uses: Out<*const u32>,
) -> c_int {
    with_plugins(|| {
        let (attrs, inputs) = (pairs(attr_count, &keys, &values)?, inputs.values(input_count)?);
        let (made, flags) =
            invoke_borrowing(by_name(name.get()?)?, &attrs, &inputs, wanted.get(input_count)?)?;
        let slot = slot!();
        uses.set(slot.list(flags))?;
        output_count.set_count(made.len())?;
        outputs.hand_all(slot, made)
    })
}
