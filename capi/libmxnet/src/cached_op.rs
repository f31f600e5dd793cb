//! Cached operators.

use std::ffi::c_int;

use remx_runtime::cached_op::CachedOp;
use remx_runtime::handle::NdArray;
use remx_runtime::symbol::SymbolCell;

use crate::ffi::{Handle, List, New, Out, Text, status};
use crate::operators::with_outputs;

#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOp(symbol: Handle<SymbolCell>, out: New<CachedOp>) -> c_int {
    status(|| out.hand(CachedOp::new(&symbol.get()?.get())?))
}

/// The flags tune MXNet's own memory and scheduling. Here every cached operator is planned alike.
#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOpEx(
    symbol: Handle<SymbolCell>,
    _flag_count: c_int,
    _keys: List<Text>,
    _values: List<Text>,
    out: New<CachedOp>,
) -> c_int {
    MXCreateCachedOp(symbol, out)
}

/// Every cached operator may be called from many threads at once, whatever `thread_safe` says.
#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOpEX(
    symbol: Handle<SymbolCell>,
    _flag_count: c_int,
    _keys: List<Text>,
    _values: List<Text>,
    out: New<CachedOp>,
    _thread_safe: bool,
) -> c_int {
    MXCreateCachedOp(symbol, out)
}

#[unsafe(no_mangle)]
extern "C" fn MXFreeCachedOp(op: Handle<CachedOp>) -> c_int {
    status(|| op.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXInvokeCachedOp(
    op: Handle<CachedOp>,
    input_count: c_int,
    inputs: List<Handle<NdArray>>,
    output_count: Out<c_int>,
    outputs: Out<List<Handle<NdArray>>>,
) -> c_int {
    status(|| {
        with_outputs(&output_count, &outputs, None, |given| {
            op.get()?.invoke(&inputs.values(input_count)?, given)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXInvokeCachedOpEx(
    op: Handle<CachedOp>,
    input_count: c_int,
    inputs: List<Handle<NdArray>>,
    output_count: Out<c_int>,
    outputs: Out<List<Handle<NdArray>>>,
    storage_types: Out<*const c_int>,
) -> c_int {
    status(|| {
        with_outputs(&output_count, &outputs, Some(&storage_types), |given| {
            op.get()?.invoke(&inputs.values(input_count)?, given)
        })
    })
}
