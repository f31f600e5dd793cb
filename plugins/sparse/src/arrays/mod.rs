//! Operands as the kernels see them.

mod convert;
mod dense;
mod indices;
pub mod keys;
mod sparse;

pub use convert::Operand;
pub use dense::Dense;
pub use indices::Indices;
use remx_sdk::StorageKind;
pub use sparse::Sparse;

pub const DENSE: StorageKind = StorageKind::DENSE;
pub const ROW_SPARSE: StorageKind = StorageKind::ROW_SPARSE;
pub const CSR: StorageKind = StorageKind::CSR;

/// As a position to gather from: a row of zeros.
pub const ABSENT: i64 = -1;
