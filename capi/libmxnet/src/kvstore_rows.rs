//! Pulls into sparse arrays.

use std::ffi::c_int;
use std::sync::Once;

use remx_abi::{ArrayHandle, Result, StoreEntry};
use remx_runtime::autograd::NdArray;
use remx_runtime::host::kvstore::{KvStore, Transfer};

use crate::ffi::{Handle, List, Text, status};
use crate::kvstore::{Key, entries};

/// A whole sparse value can be huge, so unless asked a pull leaves such arrays as they are.
pub fn pulled<'a, K: Key>(
    count: u32,
    keys: &'a List<K>,
    arrays: &List<Handle<NdArray>>,
    ignore_sparse: bool,
) -> Result<Vec<StoreEntry<'a>>> {
    static WARNING: Once = Once::new();
    let mut kept = Vec::new();
    for (entry, array) in entries(count, keys, arrays)?.into_iter().zip(arrays.get(count)?) {
        if ignore_sparse && array.get()?.get().is_some_and(|array| array.is_sparse()) {
            let advice = "pull ignores sparse arrays; use row_sparse_pull, or ignore_sparse=False";
            WARNING.call_once(|| remx_registry::warn(advice));
        } else {
            kept.push(entry);
        }
    }
    Ok(kept)
}

pub fn pull<K: Key>(
    store: &Handle<KvStore>,
    count: u32,
    keys: &List<K>,
    arrays: &List<Handle<NdArray>>,
    ignore_sparse: bool,
) -> Result<()> {
    let entries = pulled(count, keys, arrays, ignore_sparse)?;
    // SAFETY: the caller lends the handles.
    unsafe { store.get()?.transfer(Transfer::Pull, &entries) }
}

fn pull_rows<K: Key>(
    store: &Handle<KvStore>,
    count: u32,
    keys: &List<K>,
    [arrays, rows]: [&List<Handle<NdArray>>; 2],
) -> Result<()> {
    let rows: Vec<_> = rows.get(count)?.iter().map(|rows| ArrayHandle(rows.raw())).collect();
    // SAFETY: the caller lends the handles.
    unsafe { store.get()?.pull_rows(&entries(count, keys, arrays)?, &rows) }
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullWithSparse(
    store: Handle<KvStore>,
    count: u32,
    keys: List<c_int>,
    arrays: List<Handle<NdArray>>,
    _priority: c_int,
    ignore_sparse: bool,
) -> c_int {
    status(|| pull(&store, count, &keys, &arrays, ignore_sparse))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullWithSparseEx(
    store: Handle<KvStore>,
    count: u32,
    keys: List<Text>,
    arrays: List<Handle<NdArray>>,
    _priority: c_int,
    ignore_sparse: bool,
) -> c_int {
    status(|| pull(&store, count, &keys, &arrays, ignore_sparse))
}

/// Each array gets the rows that its `rows` lists, in any order and with repeats.
#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullRowSparse(
    store: Handle<KvStore>,
    count: u32,
    keys: List<c_int>,
    arrays: List<Handle<NdArray>>,
    rows: List<Handle<NdArray>>,
    _priority: c_int,
) -> c_int {
    status(|| pull_rows(&store, count, &keys, [&arrays, &rows]))
}

#[unsafe(no_mangle)]
extern "C" fn MXKVStorePullRowSparseEx(
    store: Handle<KvStore>,
    count: u32,
    keys: List<Text>,
    arrays: List<Handle<NdArray>>,
    rows: List<Handle<NdArray>>,
    _priority: c_int,
) -> c_int {
    status(|| pull_rows(&store, count, &keys, [&arrays, &rows]))
}
