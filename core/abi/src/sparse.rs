use std::fmt;

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{
    Item, KernelCall, KernelRequest, Object, Outcome, PreparedKernel, ROption, RSlice, RSliceMut,
};

/// How an array holds its elements, by MXNet's code.
///
/// A sparse array is made of dense *parts*: its values, and then one or two int64 vectors.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StorageKind(pub i32);

impl StorageKind {
    /// Not decided yet.
    pub const UNKNOWN: Self = Self(-1);
    pub const DENSE: Self = Self(0);
    /// The parts are the stored rows, and their indices in rising order.
    pub const ROW_SPARSE: Self = Self(1);
    /// A matrix. The parts are the values, where each row starts, and the values' columns.
    pub const CSR: Self = Self(2);

    /// As the frontends spell it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::DENSE => "default",
            Self::ROW_SPARSE => "row_sparse",
            Self::CSR => "csr",
            _ => "undefined",
        }
    }

    pub const fn is_sparse(self) -> bool {
        self.0 > 0
    }
}

impl fmt::Display for StorageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for StorageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Decides the outputs' storage, and returns whether the kernel takes such operands. If not, the
/// host runs the dense kernel on converted copies. An output starts as what the caller would like,
/// or unknown; one that stays unknown is dense.
pub type StorageRule = unsafe extern "C" fn(
    state: &Object,
    inputs: RSlice<'_, StorageKind>,
    outputs: RSliceMut<'_, StorageKind>,
) -> Outcome<bool>;

/// A kernel for sparse operands of the operator that the offer names, unless that has a higher
/// priority. It reaches them through [`CallbacksTable::operand`](crate::CallbacksTable::operand).
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = SparseKernelRef)))]
pub struct SparseKernelTable {
    /// Returns none to decline.
    pub prepare: unsafe extern "C" fn(
        item: Item,
        request: &KernelRequest<'_>,
    ) -> Outcome<ROption<PreparedKernel>>,
    /// A [`StorageRule`]. With dense inputs alone it is followed only if it gives a sparse output.
    pub infer_storage: unsafe extern "C" fn(
        state: &Object,
        inputs: RSlice<'_, StorageKind>,
        outputs: RSliceMut<'_, StorageKind>,
    ) -> Outcome<bool>,
    #[sabi(last_prefix_field)]
    pub run: unsafe extern "C" fn(state: &Object, call: &KernelCall<'_>) -> Outcome<()>,
}
named_table!(SparseKernelRef, "sparse kernel");
