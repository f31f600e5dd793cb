//! The kinds of storage that a parameter can name.

use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Storage {
    Csr,
    Default,
    RowSparse,
}

impl From<Storage> for remx_sdk::StorageKind {
    fn from(storage: Storage) -> Self {
        match storage {
            Storage::Csr => Self::CSR,
            Storage::Default => Self::DENSE,
            Storage::RowSparse => Self::ROW_SPARSE,
        }
    }
}

impl Storage {
    pub fn require_dense(self, parameter: &str) -> Result<()> {
        let is_dense = self == Self::Default;
        ensure!(is_dense, "sparse storage is not implemented, so {parameter} must be 'default'");
        Ok(())
    }
}
