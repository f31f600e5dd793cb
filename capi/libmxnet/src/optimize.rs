//! Graph passes and partitioners.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use remx_abi::{NamedTable, PassRef, Result, ensure};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::host::passes::PassOptions;
use remx_runtime::symbol::{Symbol, SymbolCell};

use crate::ffi::{Handle, List, New, NewList, Out, Text, pairs, slot, status};
use crate::infer::{read_dtypes, read_shapes};
use crate::subgraph::{operator_names, partition, run_without_arrays};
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

/// The Deep Java Library passes the 17 arguments of MXNet 1.7. There the two counts are the low
/// halves of pointers to results, and far too high; what follows the second count is not ours to use.
fn has_old_arguments(symbol: &Symbol, shape_count: u32, dtype_count: u32) -> bool {
    /// A caller may name variables that the symbol lacks.
    const SPARE_NAMES: usize = 1024;
    shape_count.max(dtype_count) as usize > symbol.variables().len() + SPARE_NAMES
}

/// What stock does for such a caller: it reads no shapes, returns no arrays, and goes on without a
/// backend that it does not know.
fn optimize_for_old_caller(
    symbol: Symbol,
    backend: &str,
    options: Vec<(&str, &str)>,
) -> Result<Symbol> {
    if remx_registry::find(PassRef::NAME, backend).is_none() {
        remx_registry::warn(format_args!(
            "there is no backend '{backend}'; the graph is unchanged"
        ));
        return Ok(symbol.deep_copy());
    }
    run_without_arrays(&symbol, backend, options)
}

#[unsafe(no_mangle)]
extern "C" fn MXOptimizeForBackend(
    symbol: Handle<SymbolCell>,
    backend: Text,
    _device_kind: c_int,
    out: New<SymbolCell>,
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
    skip_inference: MaybeUninit<bool>,
    new_argument_count: Out<c_int>,
    new_arguments: NewList<NdArray>,
    new_argument_names: Out<*const *const c_char>,
    new_state_count: Out<c_int>,
    new_states: NewList<NdArray>,
    new_state_names: Out<*const *const c_char>,
) -> c_int {
    status(|| {
        let symbol = symbol.symbol()?;
        let (names, mut options) =
            (operator_names(backend.get()?), pairs(option_count, &keys, &values)?);
        options.extend(names.as_deref().map(|names| ("op_names", names)));
        if has_old_arguments(&symbol, shape_count, dtype_count) {
            ensure!(
                argument_count == 0 && state_count == 0,
                "got arrays with the arguments of MXNet 1.7, or far more shapes or types than \
                 the symbol has variables"
            );
            return out.hand(optimize_for_old_caller(symbol, backend.get()?, options)?.into());
        }
        let options = PassOptions {
            options,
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
            // SAFETY: a caller with all the arguments has passed this one.
            skip_inference: unsafe { skip_inference.assume_init() },
        };
        let optimized = symbol.optimize(backend.get()?, &options)?;
        let slot = slot!();
        for (list, count, arrays, names) in [
            (optimized.arguments, new_argument_count, new_arguments, new_argument_names),
            (optimized.states, new_state_count, new_states, new_state_names),
        ] {
            count.set_count(list.len())?;
            names.set(slot.texts(list.iter().map(|(name, _)| name)))?;
            arrays.hand_all(slot, list.into_iter().map(|(_, array)| NdArray::from(array)))?;
        }
        out.hand(SymbolCell::from(optimized.symbol))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXGenBackendSubgraph(
    symbol: Handle<SymbolCell>,
    backend: Text,
    out: New<SymbolCell>,
) -> c_int {
    status(|| {
        let backend = backend.get()?;
        let names = operator_names(backend);
        out.hand(SymbolCell::from(partition(&symbol.symbol()?, backend, names.as_deref())?))
    })
}
