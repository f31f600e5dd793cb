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
