//! Runs executors.

use std::ffi::{c_char, c_int};

use remx_runtime::autograd::NdArray;
use remx_runtime::model::executor::Executor;
use remx_runtime::symbol::SymbolCell;

use crate::ffi::{Handle, List, New, NewList, Out, slot, status};

#[unsafe(no_mangle)]
extern "C" fn MXExecutorFree(executor: Handle<Executor>) -> c_int {
    status(|| executor.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorOutputs(
    executor: Handle<Executor>,
    count: Out<u32>,
    out: NewList<NdArray>,
) -> c_int {
    status(|| {
        let outputs = executor.get()?.outputs();
        count.set_count(outputs.len())?;
        out.hand_all(slot!(), outputs.into_iter().map(NdArray::from))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorForward(executor: Handle<Executor>, is_training: c_int) -> c_int {
    status(|| executor.get()?.forward(is_training != 0))
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorBackward(
    executor: Handle<Executor>,
    count: u32,
    heads: List<Handle<NdArray>>,
) -> c_int {
    status(|| {
        let heads: Vec<_> =
            heads.optional_values(count)?.into_iter().map(|head| head?.get()).collect();
        executor.get()?.backward(&heads)
    })
}

/// The gradients follow the mode of the forward pass, so `is_training` is not read.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorBackwardEx(
    executor: Handle<Executor>,
    count: u32,
    heads: List<Handle<NdArray>>,
    _is_training: c_int,
) -> c_int {
    MXExecutorBackward(executor, count, heads)
}

#[unsafe(no_mangle)]
extern "C" fn MXExecutorPrint(executor: Handle<Executor>, out: Out<*const c_char>) -> c_int {
    status(|| executor.get()?.describe().and_then(|text| out.set(slot!().text(text))))
}

/// The symbol that it runs, with a `_CachedOp` node for each group of fused layers. A node's attribute
/// `__kernels__` lists the kernels that compute it.
#[unsafe(no_mangle)]
extern "C" fn MXExecutorGetOptimizedSymbol(
    executor: Handle<Executor>,
    out: New<SymbolCell>,
) -> c_int {
    status(|| out.hand(executor.get()?.optimized_symbol()?.into()))
}
