//! The host's `arrays` table.

use parking_lot::Mutex;
use remx_abi::abi_stable::prefix_type::PrefixTypeTrait;
use remx_abi::{
    ArrayHandle, ArraysTable, Attr, Device, Error, Object, Outcome, ROption, RSlice, RSliceMut,
    RStr, RVec, Result, Spec, StorageKind, Table, ensure, error, guard,
};

use crate::array::Array;
use crate::autograd::{self, NdArray};
use crate::base::{Boxed, mode};
use crate::engine::external::{self, Pending};

pub(super) fn hand_out(array: impl Into<NdArray>) -> ArrayHandle {
    ArrayHandle(array.into().into_handle())
}

/// # Safety
/// The handle must be valid, and the caller's to give away.
pub(super) unsafe fn take_array(handle: ArrayHandle) -> Result<NdArray> {
    // SAFETY: the caller's promise.
    unsafe {
        let array = NdArray::from_handle(handle.0)?.clone();
        NdArray::free(handle.0).map(|()| array)
    }
}

/// # Safety
/// The handle must be valid.
unsafe fn with_array<R>(
    handle: ArrayHandle,
    action: impl FnOnce(Array) -> Result<R>,
) -> Outcome<R> {
    // SAFETY: the caller's promise.
    guard(|| unsafe { NdArray::from_handle(handle.0) }?.array().and_then(action))
}

extern "C" fn allocate(spec: &Spec, device: Device) -> Outcome<ArrayHandle> {
    guard(|| Array::for_spec(spec, device).map(hand_out))
}

extern "C" fn none() -> ArrayHandle {
    hand_out(NdArray::default())
}

unsafe extern "C" fn alias(array: ArrayHandle, with_history: bool) -> Outcome<ArrayHandle> {
    // SAFETY: the plugin vouches for the handle.
    let array = unsafe { NdArray::from_handle(array.0) };
    guard(|| array?.operand(with_history).map(hand_out))
}

unsafe extern "C" fn release(array: ArrayHandle) {
    // SAFETY: the plugin owns the handle.
    let _ = guard(|| unsafe { NdArray::free(array.0) });
}

unsafe extern "C" fn spec(array: ArrayHandle) -> Outcome<Spec> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| Ok(array.spec())) }
}

unsafe extern "C" fn device(array: ArrayHandle) -> Outcome<Device> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| Ok(array.device())) }
}

unsafe extern "C" fn data(array: ArrayHandle) -> Outcome<*mut u8> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| Ok(in_host_memory(array)?.expose())) }
}

unsafe extern "C" fn address(array: ArrayHandle, writes: bool) -> Outcome<*mut u8> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| Ok(in_host_memory(array)?.lend_address(writes))) }
}

fn in_host_memory(array: Array) -> Result<Array> {
    ensure!(!array.is_on_gpu(), "the array is on {}; copy it to the CPU", array.device());
    array.dense()
}

unsafe extern "C" fn read(array: ArrayHandle, mut out: RSliceMut<'_, u8>) -> Outcome<()> {
    // SAFETY: the plugin vouches for the handle.
    let array = unsafe { NdArray::from_handle(array.0) };
    guard(|| array?.array()?.dense()?.read(|bytes| out.copy_from_slice(bytes)))
}

unsafe extern "C" fn write(array: ArrayHandle, bytes: RSlice<'_, u8>) -> Outcome<()> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| array.dense()?.set_bytes(&bytes)) }
}

extern "C" fn allocate_sparse(
    spec: &Spec,
    storage: StorageKind,
    device: Device,
) -> Outcome<ArrayHandle> {
    guard(|| Array::with_storage(spec, storage, device).map(hand_out))
}

unsafe extern "C" fn storage(array: ArrayHandle) -> Outcome<StorageKind> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| Ok(array.storage_kind())) }
}

unsafe extern "C" fn parts(array: ArrayHandle) -> Outcome<RVec<ArrayHandle>> {
    // SAFETY: the plugin vouches for the handle.
    unsafe {
        with_array(array, |array| Ok(array.ordered_parts()?.into_iter().map(hand_out).collect()))
    }
}

unsafe extern "C" fn set_parts(array: ArrayHandle, parts: RVec<ArrayHandle>) -> Outcome<()> {
    // SAFETY: the plugin gives the parts' handles away.
    let parts: Vec<_> =
        parts.into_iter().map(|part| unsafe { take_array(part) }?.array()).collect();
    // SAFETY: the plugin vouches for the handle.
    unsafe {
        with_array(array, |array| array.set_parts(0, parts.into_iter().collect::<Result<_>>()?))
    }
}

unsafe extern "C" fn view(
    array: ArrayHandle,
    skipped: usize,
    shape: RSlice<'_, usize>,
) -> Outcome<ArrayHandle> {
    // SAFETY: the plugin vouches for the handle.
    unsafe { with_array(array, |array| array.view(skipped, &shape).map(hand_out)) }
}

unsafe extern "C" fn invoke(
    operator: RStr<'_>,
    attrs: RSlice<'_, Attr>,
    inputs: RSlice<'_, ArrayHandle>,
    outputs: RSlice<'_, ArrayHandle>,
    may_record: bool,
) -> Outcome<RVec<ArrayHandle>> {
    // SAFETY: the plugin vouches for the handles.
    let borrow_one = |handle: &ArrayHandle| unsafe { NdArray::from_handle(handle.0) };
    let borrow =
        |handles: &[ArrayHandle]| handles.iter().map(borrow_one).collect::<Result<Vec<_>>>();
    guard(|| {
        let slot = remx_registry::slot(&operator)
            .ok_or_else(|| error!("there is no operator {operator}"))?;
        let (inputs, outputs) = (borrow(&inputs)?, borrow(&outputs)?);
        let attrs: Vec<_> =
            attrs.iter().map(|attr| (attr.key.as_str(), attr.value.as_str())).collect();
        let call = || autograd::invoke(slot, &attrs, &inputs, &outputs);
        let made = if may_record { call() } else { mode::unrecorded(mode::is_training(), call) }?;
        Ok(made.into_iter().map(hand_out).collect())
    })
}

type Held = Mutex<Option<Pending>>;

unsafe extern "C" fn hold(
    read: RSlice<'_, ArrayHandle>,
    written: RSlice<'_, ArrayHandle>,
) -> Outcome<Object> {
    // SAFETY: the plugin vouches for the handles.
    let array = |handle: &ArrayHandle| unsafe { NdArray::from_handle(handle.0) }?.array();
    let arrays = |handles: &[ArrayHandle]| handles.iter().map(array).collect::<Result<Vec<_>>>();
    guard(|| {
        let pending = external::hold(&arrays(&read)?, &arrays(&written)?)?;
        Ok(Object::new(Held::new(Some(pending))))
    })
}

unsafe extern "C" fn complete(held: Object, error: ROption<Error>) {
    // SAFETY: the plugin got the object from `hold`.
    if let Some(pending) = unsafe { held.get::<Held>() }.lock().take() {
        pending.complete(error.into());
    }
}

pub(super) fn table() -> Table {
    Table::new(
        ArraysTable {
            allocate,
            none,
            alias,
            release,
            spec,
            device,
            data,
            read,
            write,
            allocate_sparse,
            storage,
            parts,
            set_parts,
            view,
            invoke,
            hold,
            complete,
            address,
        }
        .leak_into_prefix(),
    )
}
