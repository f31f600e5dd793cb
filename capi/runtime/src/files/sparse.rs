//! Makes sparse arrays of the parts in a file.

use remx_abi::{Device, Result, Spec, StorageKind, ensure};

use crate::array::Array;

/// Stock leaves the row starts out if it has never filled a CSR array, and we must allocate them.
/// One file may ask for this many in all.
const MAX_UNSTORED_ROWS: usize = 1 << 24;

/// Serves one file.
#[derive(Default)]
pub(super) struct Builder {
    unstored_rows: usize,
}

impl Builder {
    /// `parts` are the values, the row starts if it is CSR, and the indices.
    pub(super) fn build(
        &mut self,
        shape: &[usize],
        kind: StorageKind,
        parts: Vec<Array>,
    ) -> Result<Array> {
        if kind == StorageKind::CSR && shape.first() >= Some(&parts[1].size()) {
            self.unstored_rows = self.unstored_rows.saturating_add(shape[0]);
            let is_backed = self.unstored_rows <= MAX_UNSTORED_ROWS;
            ensure!(is_backed, "it has {} rows, but {} row starts", shape[0], parts[1].size());
        }
        let array = Array::with_storage(&Spec::new(shape, parts[0].dtype()), kind, Device::CPU)?;
        if parts[0].size() > 0 || parts[parts.len() - 1].size() > 0 {
            array.set_parts(0, parts)?;
            array.ordered_parts()?;
        }
        Ok(array)
    }
}
