//! A stored value and its updates, on a server or in a worker's replica.

use std::sync::Arc;

use remx_kvstore_common::{copy, sum};
use remx_sdk::arrays::{Array, invoke};
use remx_sdk::kvstore::{Key, Updater};
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, Spec, StorageKind};

use crate::part::with_rows;

/// The array itself if it has that type. A row-sparse array stays one.
pub fn cast(array: Array, dtype: DType) -> Result<Array> {
    let spec = array.spec()?;
    if spec.dtype() == dtype {
        return Ok(array);
    }
    if array.storage()? == StorageKind::ROW_SPARSE
        && let Parts::RowSparse { values, rows } = array.parts()?
    {
        let spec = Spec::new(spec.shape(), dtype);
        let array = Array::allocate_sparse(&spec, StorageKind::ROW_SPARSE, Device::CPU)?;
        array.set_parts(Parts::RowSparse { values: cast(values, dtype)?, rows })?;
        return Ok(array);
    }
    Ok(invoke("Cast", &[("dtype", dtype.name())], &[&array], &[])?.remove(0))
}

#[derive(Clone, Default)]
pub struct Optimizer {
    pub updater: Option<Arc<Updater>>,
    /// Whether 16-bit floats are updated through a float32 copy.
    pub is_multi_precision: bool,
}

pub struct Stored {
    pub value: Array,
    precise: Option<Array>,
}

impl Stored {
    pub fn new(value: Array) -> Self {
        Self { value, precise: None }
    }

    /// Stores the sum of the parts, or gives it to the updater.
    pub fn merge(&mut self, key: &Key, parts: Vec<Array>, optimizer: &Optimizer) -> Result<()> {
        let dtype = self.value.spec()?.dtype();
        let is_half = dtype.is_float() && dtype.size() == 2;
        let wide = if is_half { DType::F32 } else { dtype };
        let mut parts: Vec<_> = parts.into_iter().map(|p| cast(p, wide)).collect::<Result<_>>()?;
        let sum = match parts.len() {
            1 => parts.remove(0),
            _ => sum(&parts.iter().collect::<Vec<_>>())?,
        };
        let precise = self.precise.take();
        match &optimizer.updater {
            None => copy(&cast(sum, dtype)?, &self.value),
            Some(updater) if is_half && optimizer.is_multi_precision => {
                let precise = precise.map_or_else(|| cast(self.value.alias()?, wide), Ok)?;
                updater.update(key, &sum, &precise)?;
                copy(&cast(self.precise.insert(precise).alias()?, dtype)?, &self.value)
            }
            Some(updater) => updater.update(key, &cast(sum, dtype)?, &self.value),
        }
    }

    /// A dense array with some sorted rows, or with all.
    pub fn read(&self, rows: Option<&[i64]>) -> Result<Array> {
        let spec = self.value.spec()?;
        let Some(rows) = rows else {
            if self.value.storage()? == StorageKind::DENSE {
                return self.value.alias();
            }
            let dense = Array::allocate(&spec, Device::CPU)?;
            return copy(&self.value, &dense).map(|()| dense);
        };
        let (spec, rows) = (with_rows(&spec, rows.len()), Array::from_slice(&[rows.len()], rows)?);
        match invoke("_sparse_retain", &[], &[&self.value, &rows], &[])?[0].parts()? {
            Parts::RowSparse { values, .. } if values.spec()? == spec => Ok(values),
            // The value stores no row at all.
            _ => Array::from_bytes(&spec, &vec![0; spec.bytes()]),
        }
    }
}
