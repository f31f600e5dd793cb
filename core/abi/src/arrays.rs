use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{
    Attr, Device, Error, Object, Outcome, ROption, RSlice, RSliceMut, RStr, RVec, Spec, StorageKind,
};

/// The C API's `NDArrayHandle`. An owned one is released by a plugin or freed by a frontend.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayHandle(pub *mut c_void);

/// A table of the host: whole arrays, for plugins that keep them or hand them to a frontend.
/// Every handle that it returns is owned.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ArraysRef)))]
pub struct ArraysTable {
    /// An array with undefined contents.
    pub allocate: extern "C" fn(spec: &Spec, device: Device) -> Outcome<ArrayHandle>,
    /// A handle that holds no array.
    pub none: extern "C" fn() -> ArrayHandle,
    /// Another handle to the same memory, with or without its autograd history.
    pub alias: unsafe extern "C" fn(array: ArrayHandle, with_history: bool) -> Outcome<ArrayHandle>,
    pub release: unsafe extern "C" fn(array: ArrayHandle),
    pub spec: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<Spec>,
    pub device: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<Device>,
    /// The first element, unless it is on a GPU. Using it is not ordered with the host's own work,
    /// and from now on nothing that is derived from the array is kept.
    pub data: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<*mut u8>,
    /// Copies all of its bytes out, or returns its deferred error.
    pub read: unsafe extern "C" fn(array: ArrayHandle, bytes: RSliceMut<'_, u8>) -> Outcome<()>,
    /// Replaces all of its bytes.
    pub write: unsafe extern "C" fn(array: ArrayHandle, bytes: RSlice<'_, u8>) -> Outcome<()>,
    /// A sparse array that stores nothing.
    pub allocate_sparse:
        extern "C" fn(spec: &Spec, storage: StorageKind, device: Device) -> Outcome<ArrayHandle>,
    pub storage: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<StorageKind>,
    /// The parts of a sparse array, or an error if its indices are not in order and in range.
    pub parts: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<RVec<ArrayHandle>>,
    /// Replaces the parts of a sparse array. It takes the parts' handles.
    pub set_parts:
        unsafe extern "C" fn(array: ArrayHandle, parts: RVec<ArrayHandle>) -> Outcome<()>,
    /// The memory of a dense array from element `skipped` on, in another shape.
    pub view: unsafe extern "C" fn(
        array: ArrayHandle,
        skipped: usize,
        shape: RSlice<'_, usize>,
    ) -> Outcome<ArrayHandle>,
    /// Runs an operator. Writes to `outputs`, or if that is empty returns new arrays. With
    /// `may_record`, autograd sees the call as one of the user's.
    #[sabi(last_prefix_field)]
    pub invoke: unsafe extern "C" fn(
        operator: RStr<'_>,
        attrs: RSlice<'_, Attr>,
        inputs: RSlice<'_, ArrayHandle>,
        outputs: RSlice<'_, ArrayHandle>,
        may_record: bool,
    ) -> Outcome<RVec<ArrayHandle>>,
    /// Waits for the arrays, and makes all other work on them wait until the result is given to
    /// `complete`. Returns the deferred error of an array that is read.
    pub hold: unsafe extern "C" fn(
        read: RSlice<'_, ArrayHandle>,
        written: RSlice<'_, ArrayHandle>,
    ) -> Outcome<Object>,
    /// Ends a `hold`, on any thread. An error is deferred to the written arrays.
    pub complete: unsafe extern "C" fn(held: Object, error: ROption<Error>),
    /// Since 1.1. As `data`, for an array that is new or part of a running kernel's operand. The address
    /// serves until the array is next used in another way, so what is derived from it is still kept.
    pub address: unsafe extern "C" fn(array: ArrayHandle, writes: bool) -> Outcome<*mut u8>,
}
named_table!(ArraysRef, "arrays");
