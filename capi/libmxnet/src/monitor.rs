//! Callbacks that are shown the values inside a forward pass.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use remx_abi::{Result, error};
use remx_runtime::autograd::NdArray;
use remx_runtime::base::Boxed;
use remx_runtime::graph::Sight;
use remx_runtime::model::cached_op::CachedOp;
use remx_runtime::model::executor::Executor;

use crate::ffi::{Handle, c_string, status};

pub type ExecutorMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, array: *mut c_void, context: *mut c_void)>;
/// Python's callback takes a fourth argument, which it does not read.
type CachedOpMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, op: *const c_char, array: *mut c_void)>;

/// MXNet numbers the inputs of these layers (`src/common/utils.cc`), and hooks match on that.
const WITH_NUMBERED_INPUTS: [&str; 2] = ["Activation", "SoftmaxActivation"];

fn operand_name(&Sight { node, operator, is_input, index, port, .. }: &Sight) -> String {
    match is_input && WITH_NUMBERED_INPUTS.contains(&operator) {
        true => format!("{node}_input{index}"),
        false => format!("{node}_{port}"),
    }
}

fn new_handle(sight: &Sight) -> *mut c_void {
    NdArray::from(sight.array.clone()).into_handle()
}

pub fn watch_executor(
    executor: &Executor,
    callback: ExecutorMonitorCallback,
    context: *mut c_void,
    all: bool,
) -> Result<()> {
    let callback = callback.ok_or_else(|| error!("the monitor's callback is null"))?;
    let context = context.expose_provenance();
    executor.set_monitor(Arc::new(move |sight: &Sight| {
        if sight.is_input && !all {
            return;
        }
        // A variable is shown under its own name too.
        for name in sight.variable.into_iter().chain([operand_name(sight).as_str()]) {
            let context = std::ptr::with_exposed_provenance_mut(context);
            // SAFETY: the caller gave the callback with its context, and it frees the handle.
            unsafe { callback(c_string(name).as_ptr(), new_handle(sight), context) };
        }
    }));
    Ok(())
}

/// The callback gets the name and a new handle of each node's outputs.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorSetMonitorCallback(
    executor: Handle<Executor>,
    callback: ExecutorMonitorCallback,
    context: *mut c_void,
) -> c_int {
    MXExecutorSetMonitorCallbackEX(executor, callback, context, false)
}

/// With `all`, it gets each node's inputs too.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorSetMonitorCallbackEX(
    executor: Handle<Executor>,
    callback: ExecutorMonitorCallback,
    context: *mut c_void,
    all: bool,
) -> c_int {
    status(|| watch_executor(executor.get()?, callback, context, all))
}

/// As an executor's monitor, with the name of the node's operator.
#[unsafe(no_mangle)]
extern "C" fn MXCachedOpRegisterOpHook(
    op: Handle<CachedOp>,
    callback: CachedOpMonitorCallback,
    all: bool,
) -> c_int {
    status(|| {
        let callback = callback.ok_or_else(|| error!("the hook is null"))?;
        op.get()?.set_monitor(Arc::new(move |sight: &Sight| {
            if all || !sight.is_input {
                let (name, operator) = (c_string(&operand_name(sight)), c_string(sight.operator));
                // SAFETY: the caller gave the callback, and it frees the handle.
                unsafe { callback(name.as_ptr(), operator.as_ptr(), new_handle(sight)) };
            }
        }));
        Ok(())
    })
}
