//! Row-sparse values.

use remx_sdk::arrays::{Array, invoke};
use remx_sdk::prelude::*;
use remx_sdk::{Device, StorageKind};

/// An array with the shape, type and storage of `value`.
pub fn allocate_like(value: &Array) -> Result<Array> {
    match value.storage()? {
        StorageKind::DENSE => Array::allocate(&value.spec()?, Device::CPU),
        storage => Array::allocate_sparse(&value.spec()?, storage, Device::CPU),
    }
}

/// Makes `out` store just these rows of `stored`.
pub fn pull(stored: &Array, rows: &Array, out: &Array) -> Result<()> {
    let storage = out.storage()?;
    ensure!(
        storage == StorageKind::ROW_SPARSE,
        "row_sparse_pull needs a row_sparse array as out, not a {storage} one"
    );
    invoke("_sparse_retain", &[], &[stored, rows], &[out]).map(drop)
}
