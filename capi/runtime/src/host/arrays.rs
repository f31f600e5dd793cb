//! The host's `arrays` table.

use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, ArraysTable, Attr, Device, Outcome, RSlice, RSliceMut, RStr, RVec, Result, Spec,
    Table, guard,
};

use crate::array::Array;
use crate::handle::{Boxed, NdArray};
use crate::{eager, mode};

pub(crate) fn hand_out(array: impl Into<NdArray>) -> ArrayHandle {
    ArrayHandle(array.into().into_handle())
}

/// # Safety
/// The handle must be valid, and the caller's to give away.
pub(crate) unsafe fn take_array(handle: ArrayHandle) -> Result<NdArray> {
    // SAFETY: the caller's promise.
    unsafe {
        let array = NdArray::from_handle(handle.0)?.clone();
        NdArray::free(handle.0).map(|()| array)
    }
}

/// # Safety
/// The handle must be valid.
unsafe fn with_array<R>(handle: ArrayHandle, action: impl FnOnce(Array) -> R) -> Outcome<R> {
    // SAFETY: the caller's promise.
    guard(|| unsafe { NdArray::from_handle(handle.0) }?.array().map(action))
}

extern "C" fn allocate(spec: &Spec, device: Device) -> Outcome<ArrayHandle> {
    guard(|| Array::for_spec(spec, device).map(hand_out))
}

extern "C" fn none() -> ArrayHandle {
    hand_out(NdArray::default())
}

unsafe extern "C" fn alias(array: ArrayHandle) -> Outcome<ArrayHandle> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, hand_out) }
}

unsafe extern "C" fn release(array: ArrayHandle) {
    // SAFETY: the plugin owns the handle.
    let _ = guard(|| unsafe { NdArray::free(array.0) });
}

unsafe extern "C" fn spec(array: ArrayHandle) -> Outcome<Spec> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| array.spec()) }
}

unsafe extern "C" fn device(array: ArrayHandle) -> Outcome<Device> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| array.device()) }
}

unsafe extern "C" fn data(array: ArrayHandle) -> Outcome<*mut u8> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| array.data()) }
}

unsafe extern "C" fn read(array: ArrayHandle, mut out: RSliceMut<'_, u8>) -> Outcome<()> {
    // SAFETY: the plugin vouches for the handle.
    let array = unsafe { NdArray::from_handle(array.0) };
    guard(|| array?.array()?.read(|bytes| out.copy_from_slice(bytes)))
}

unsafe extern "C" fn invoke(
    operator: RStr<'_>,
    attrs: RSlice<'_, Attr>,
    inputs: RSlice<'_, ArrayHandle>,
    outputs: RSlice<'_, ArrayHandle>,
) -> Outcome<RVec<ArrayHandle>> {
    // SAFETY: the plugin vouches for the handles.
    let borrow_one = |handle: &ArrayHandle| unsafe { NdArray::from_handle(handle.0) };
    let borrow =
        |handles: &[ArrayHandle]| handles.iter().map(borrow_one).collect::<Result<Vec<_>>>();
    guard(|| {
        let (slot, inputs, outputs) =
            (eager::operator(&operator)?, borrow(&inputs)?, borrow(&outputs)?);
        let attrs: Vec<_> =
            attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
        let made = mode::unrecorded(mode::is_training(), || {
            eager::invoke(slot, &attrs, &inputs, &outputs)
        })?;
        Ok(made.into_iter().map(hand_out).collect())
    })
}

pub(super) fn table() -> Table {
    Table::new(
        ArraysTable { allocate, none, alias, release, spec, device, data, read, invoke }
            .leak_into_prefix(),
    )
}
