//! Cached operators.

use std::ffi::c_int;

use remx_abi::{Result, error};
use remx_runtime::autograd::NdArray;
use remx_runtime::model::cached_op::CachedOp;
use remx_runtime::symbol::SymbolCell;

use crate::ffi::{Handle, List, New, Out, Text, pairs, status};
use crate::operators::with_outputs;

fn create(symbol: &Handle<SymbolCell>, flags: &[(&str, &str)]) -> Result<CachedOp> {
    let limit = flags.iter().find(|(key, _)| *key == "inline_limit").map_or("2", |flag| flag.1);
    let limit = limit.parse().map_err(|_| error!("inline_limit must be a count, not '{limit}'"))?;
    let is_set = |name: &str| {
        let text = flags.iter().find(|(key, _)| *key == name).map_or("0", |flag| flag.1);
        remx_abi::parse_switch(text).ok_or_else(|| error!("{name} must be a boolean, not '{text}'"))
    };
    let is_static = is_set("static_alloc")? & is_set("static_shape")?;
    Ok(CachedOp::new(&symbol.get()?.get())?.inlined_up_to(limit).static_if(is_static))
}

#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOp(symbol: Handle<SymbolCell>, out: New<CachedOp>) -> c_int {
    status(|| out.hand(create(&symbol, &[])?))
}

/// Only `inline_limit`, `static_alloc` and `static_shape` count. The others tune MXNet's own memory and scheduling.
#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOpEx(
    symbol: Handle<SymbolCell>,
    flag_count: c_int,
    keys: List<Text>,
    values: List<Text>,
    out: New<CachedOp>,
) -> c_int {
    status(|| out.hand(create(&symbol, &pairs(flag_count, &keys, &values)?)?))
}

/// Every cached operator may be called from many threads at once, whatever `thread_safe` says.
#[unsafe(no_mangle)]
extern "C" fn MXCreateCachedOpEX(
    symbol: Handle<SymbolCell>,
    flag_count: c_int,
    keys: List<Text>,
    values: List<Text>,
    out: New<CachedOp>,
    _thread_safe: bool,
) -> c_int {
    MXCreateCachedOpEx(symbol, flag_count, keys, values, out)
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
