//! Sparse arrays. An operator that says nothing about them gets dense copies from the host.
//!
//! To take them as they are, write [`Operator::storage`](crate::Operator::storage), or offer a
//! [`SparseKernel`] for another plugin's operator. The kernel reads
//! [`call.array(In(0))?.parts()`](Array::parts), and ends with [`Array::set_parts`] on each sparse
//! output.

use remx_abi::{Device, Result, Spec, StorageKind, bail};

use crate::Call;
use crate::arrays::{ARRAYS, Array};

/// Offer one with [`Offers::sparse_kernel`](crate::Offers::sparse_kernel).
pub trait SparseKernel: Send + Sync + 'static {
    /// As [`Operator::storage`](crate::Operator::storage).
    fn storage(&self, inputs: &[StorageKind], outputs: &mut [StorageKind]) -> Result<bool>;

    /// Fills the outputs. An operand can be had as an [`Array`], or if it is dense as a slice, but not as both.
    fn run(&self, call: &Call) -> Result<()>;

    /// Whether an output may be the very array of an input. See [`Call::is_same`].
    fn works_in_place(&self) -> bool {
        false
    }
}

/// The dense arrays that a sparse one is made of. Indices are int64.
#[derive(Debug)]
pub enum Parts {
    /// `values[i]` is row `rows[i]`, and `rows` rises.
    RowSparse { values: Array, rows: Array },
    /// Row `i` has the `values` and the rising `columns` from `starts[i]` up to `starts[i + 1]`.
    Csr { values: Array, starts: Array, columns: Array },
}

impl Array {
    /// A sparse array that stores nothing, and so is all zeros.
    pub fn allocate_sparse(spec: &Spec, storage: StorageKind, device: Device) -> Result<Self> {
        ARRAYS.get()?.allocate_sparse()(spec, storage, device).into_result().map(Self::own)
    }

    pub fn storage(&self) -> Result<StorageKind> {
        // SAFETY: `self` owns a valid handle.
        unsafe { ARRAYS.get()?.storage()(self.0) }.into()
    }

    /// Its own parts, not copies. It is an error if their indices are out of order or of range.
    pub fn parts(&self) -> Result<Parts> {
        // SAFETY: `self` owns a valid handle.
        let parts = unsafe { ARRAYS.get()?.parts()(self.handle_to_lock(false)?) }.into_result()?;
        let mut parts = parts.into_iter().map(Self::own);
        Ok(match (parts.next(), parts.next(), parts.next()) {
            (Some(values), Some(rows), None) => Parts::RowSparse { values, rows },
            (Some(values), Some(starts), Some(columns)) => Parts::Csr { values, starts, columns },
            _ => bail!("this plugin does not know {} storage", self.storage()?),
        })
    }

    /// Replaces what it stores. A part that something else still holds is copied.
    pub fn set_parts(&self, parts: Parts) -> Result<()> {
        let parts = match parts {
            Parts::RowSparse { values, rows } => vec![values, rows],
            Parts::Csr { values, starts, columns } => vec![values, starts, columns],
        };
        let (set_parts, handle) = (ARRAYS.get()?.set_parts(), self.handle_to_lock(true)?);
        // SAFETY: `self` owns a valid handle, and the parts are ours to give away.
        unsafe { set_parts(handle, parts.into_iter().map(Self::into_handle).collect()) }.into()
    }
}
