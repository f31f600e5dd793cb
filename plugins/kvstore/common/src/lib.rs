//! What the local and the distributed key-value stores share.

pub mod compression;

use std::collections::BTreeMap;

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::Key;
use remx_sdk::prelude::*;
use remx_sdk::{Device, StorageKind};

pub fn copy(from: &Array, to: &Array) -> Result<()> {
    invoke("_copyto", &[], &[from], &[to]).map(drop)
}

/// A CPU array with the contents and storage of `value`.
pub fn duplicate(value: &Array) -> Result<Array> {
    duplicate_on(value, Device::CPU)
}

pub fn duplicate_on(value: &Array, device: Device) -> Result<Array> {
    let duplicate = match value.storage()? {
        StorageKind::DENSE => Array::allocate(&value.spec()?, device)?,
        storage => Array::allocate_sparse(&value.spec()?, storage, device)?,
    };
    copy(value, &duplicate).map(|()| duplicate)
}

/// A new array, even for one part.
pub fn sum(parts: &[&Array]) -> Result<Array> {
    Ok(invoke("add_n", &[], parts, &[])?.remove(0))
}

/// Names the key in an error.
pub fn for_key<T>(key: &Key, action: impl FnOnce() -> Result<T>) -> Result<T> {
    action().map_err(|error| error.within(format_args!("key {key}")))
}

/// The arrays of each key, one for each device.
pub fn by_key(entries: &[(Key, Array)]) -> BTreeMap<&Key, Vec<&Array>> {
    let mut arrays: BTreeMap<&Key, Vec<&Array>> = BTreeMap::new();
    entries.iter().for_each(|(key, array)| arrays.entry(key).or_default().push(array));
    arrays
}

pub fn check_new<V>(key: &Key, known: &BTreeMap<Key, V>) -> Result<()> {
    let is_text = |key: &Key| matches!(key, Key::Text(_));
    let is_mixed = known.keys().next().is_some_and(|other| is_text(other) != is_text(key));
    ensure!(!is_mixed, "integer and string keys cannot be mixed");
    ensure!(!known.contains_key(key), "it has already been initialized");
    Ok(())
}

pub fn find<V: Clone>(key: &Key, known: &BTreeMap<Key, V>) -> Result<V> {
    known.get(key).cloned().ok_or_else(|| error!("it has not been initialized"))
}

pub fn check_takes_rows(out: &Array) -> Result<()> {
    let storage = out.storage()?;
    ensure!(
        storage == StorageKind::ROW_SPARSE,
        "row_sparse_pull needs a row_sparse array as out, not a {storage} one"
    );
    Ok(())
}
