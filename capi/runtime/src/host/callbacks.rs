//! The host's `callbacks` table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, CallbacksTable, CustomOp, Frame, Object, Outcome, ROption, RStr, Table, ensure,
    error, guard,
};

use super::arrays::hand_out;
use crate::array::holder;
use crate::engine::Operands;

static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);

/// The frontend is about to exit, and to free its callbacks in no particular order.
pub fn notify_shutdown() {
    SHUTTING_DOWN.store(true, Ordering::Relaxed);
}

pub extern "C" fn is_shutting_down() -> bool {
    SHUTTING_DOWN.load(Ordering::Relaxed)
}

extern "C" fn custom_op(op_type: RStr<'_>) -> ROption<CustomOp> {
    remx_registry::custom_op(&op_type).into()
}

/// # Safety
/// The frame must be that of a call which is running on this thread.
pub(super) unsafe fn operands<'a>(frame: Frame) -> &'a Operands<'a> {
    // SAFETY: the caller's promise; the engine points each frame to its operands.
    unsafe { &*frame.0.cast() }
}

unsafe extern "C" fn operand(frame: Frame, index: usize) -> Outcome<ArrayHandle> {
    // SAFETY: the plugin vouches for the frame.
    let Operands { inputs, outputs, lends_arrays, .. } = unsafe { operands(frame) };
    guard(|| {
        ensure!(*lends_arrays, "only a reentrant or sparse kernel can have its operands as arrays");
        let array = inputs
            .iter()
            .chain(*outputs)
            .nth(index)
            .ok_or_else(|| error!("there is no operand {index}"))?;
        Ok(hand_out((*array).clone()))
    })
}

unsafe extern "C" fn attach(frame: Frame, output: usize, state: Object) -> Outcome<()> {
    // SAFETY: the plugin vouches for the frame.
    let Operands { outputs, lent, .. } = unsafe { operands(frame) };
    guard(|| {
        let output = outputs.get(output).ok_or_else(|| error!("there is no output {output}"))?;
        let former = output.storage().attachment.lock().replace(Arc::new(state));
        lent.borrow_mut().extend(former);
        Ok(())
    })
}

unsafe extern "C" fn attached(frame: Frame, input: usize) -> *const Object {
    // SAFETY: the plugin vouches for the frame.
    let Operands { inputs, lent, .. } = unsafe { operands(frame) };
    let state = inputs.get(input).and_then(|input| input.storage().attachment.lock().clone());
    lent.borrow_mut().extend(state.clone());
    state.as_ref().map_or(std::ptr::null(), Arc::as_ptr)
}

unsafe extern "C" fn withdraw(frame: Frame, index: usize) {
    // SAFETY: the plugin vouches for the frame.
    let Operands { inputs, outputs, .. } = unsafe { operands(frame) };
    inputs.iter().chain(*outputs).nth(index).inspect(|array| holder::withdraw(array));
}

pub(super) fn table() -> Table {
    Table::new(
        CallbacksTable { custom_op, is_shutting_down, operand, attach, attached, withdraw }
            .leak_into_prefix(),
    )
}
