//! The kinds of storage that a parameter can name.

use remx_sdk::prelude::*;

#[derive(Choice, Clone, Copy, PartialEq)]
pub enum Storage {
    Csr,
    Default,
    RowSparse,
}

impl Storage {
    pub fn require_dense(self, parameter: &str) -> Result<()> {
        let is_dense = self == Self::Default;
        ensure!(is_dense, "sparse storage is not implemented, so {parameter} must be 'default'");
        Ok(())
    }
}
