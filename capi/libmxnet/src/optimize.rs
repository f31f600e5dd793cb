//! Graph passes and partitioners.

use std::ffi::{c_char, c_int, c_void};

use remx_abi::{Result, ensure};
use remx_runtime::array::Array;
use remx_runtime::handle::NdArray;
use remx_runtime::symbol::{PassOptions, SymbolCell};

use crate::ffi::{Handle, List, Out, Text, pairs, slot, status};
use crate::infer::{read_dtypes, read_shapes};
use crate::symbol::variable_names;

/// The list is empty, or has an array or a null for each name.
fn named(
    names: Vec<String>,
    count: u32,
    arrays: &List<Handle<NdArray>>,
) -> Result<Vec<(String, Array)>> {
    ensure!(
        count == 0 || count as usize == names.len(),
        "got {count} arrays for {}",
        names.join(", ")
    );
    let arrays = names.into_iter().zip(arrays.optional_values(count)?);
    Ok(arrays.filter_map(|(name, array)| Some((name, array?.get()?))).collect())
}

#[unsafe(no_mangle)]
extern "C" fn MXOptimizeForBackend(
    symbol: Handle<SymbolCell>,
    backend: Text,
    _device_kind: c_int,
    out: Out<*mut c_void>,
    argument_count: u32,
    arguments: List<Handle<NdArray>>,
    state_count: u32,
    states: List<Handle<NdArray>>,
    option_count: u32,
    keys: List<Text>,
    values: List<Text>,
    shape_count: u32,
    shape_names: List<Text>,
    dims: List<i64>,
    offsets: List<u32>,
    dtype_count: u32,
    dtype_names: List<Text>,
    dtypes: List<c_int>,
    _storage_count: u32,
    _storage_names: List<Text>,
    _storage_types: List<c_int>,
    skip_inference: bool,
    new_argument_count: Out<c_int>,
    new_arguments: Out<*const *mut c_void>,
    new_argument_names: Out<*const *const c_char>,
    new_state_count: Out<c_int>,
    new_states: Out<*const *mut c_void>,
    new_state_names: Out<*const *const c_char>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        let options = PassOptions {
            options: pairs(option_count, &keys, &values)?,
            arguments: named(variable_names(&symbol, Some(false)), argument_count, &arguments)?,
            states: named(variable_names(&symbol, Some(true)), state_count, &states)?,
            shapes: shape_names
                .texts(shape_count)?
                .into_iter()
                .zip(read_shapes(shape_count, &offsets, &dims)?)
                .collect(),
            dtypes: dtype_names
                .texts(dtype_count)?
                .into_iter()
                .zip(read_dtypes(dtype_count, &dtypes)?)
                .collect(),
            skip_inference,
        };
        let optimized = symbol.optimize(backend.get()?, &options)?;
        let slot = slot!();
        for (list, count, arrays, names) in [
            (optimized.arguments, new_argument_count, new_arguments, new_argument_names),
            (optimized.states, new_state_count, new_states, new_state_names),
        ] {
            count.set_count(list.len())?;
            names.set(slot.texts(list.iter().map(|(name, _)| name)))?;
            arrays.set(slot.handles(list.into_iter().map(|(_, array)| NdArray::from(array))))?;
        }
        out.hand(SymbolCell::from(optimized.symbol))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXGenBackendSubgraph(
    symbol: Handle<SymbolCell>,
    backend: Text,
    out: Out<*mut c_void>,
) -> c_int {
    status(|| {
        let optimized = symbol.symbol()?.optimize(
            backend.get()?,
            &PassOptions { skip_inference: true, ..PassOptions::default() },
        )?;
        let adds_arrays = !(optimized.arguments.is_empty() && optimized.states.is_empty());
        ensure!(!adds_arrays, "the pass makes new arrays, so it must be run with optimize_for");
        out.hand(SymbolCell::from(optimized.symbol))
    })
}
