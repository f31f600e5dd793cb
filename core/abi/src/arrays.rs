use std::ffi::c_void;

use abi_stable::StableAbi;

use crate::table::named_table;
use crate::{Attr, Device, Outcome, RSlice, RSliceMut, RStr, RVec, Spec};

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
    /// Another handle to the same memory, without autograd history.
    pub alias: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<ArrayHandle>,
    pub release: unsafe extern "C" fn(array: ArrayHandle),
    pub spec: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<Spec>,
    pub device: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<Device>,
    /// The first element. Using it is not ordered with the host's own work.
    pub data: unsafe extern "C" fn(array: ArrayHandle) -> Outcome<*mut u8>,
    /// Copies all of its bytes out, or returns its deferred error.
    pub read: unsafe extern "C" fn(array: ArrayHandle, bytes: RSliceMut<'_, u8>) -> Outcome<()>,
    /// Runs an operator without recording it. Writes to `outputs`, or if that is empty returns
    /// new arrays.
    #[sabi(last_prefix_field)]
    pub invoke: unsafe extern "C" fn(
        operator: RStr<'_>,
        attrs: RSlice<'_, Attr>,
        inputs: RSlice<'_, ArrayHandle>,
        outputs: RSlice<'_, ArrayHandle>,
    ) -> Outcome<RVec<ArrayHandle>>,
}
named_table!(ArraysRef, "arrays");
