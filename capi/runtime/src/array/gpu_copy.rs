//! Copies to, from and between GPUs. The caller of each must hold the arrays.

use remx_abi::{Address, Device, DeviceKind, DeviceRef, Result};

use super::Array;
use crate::device::gpu::{open, synchronize};

fn address(array: &Array) -> Address {
    let device = match array.is_on_gpu() {
        true => array.device(),
        false if array.storage().memory.is_pinned() => {
            Device { kind: DeviceKind::CPU_PINNED, id: 0 }
        }
        false => Device::CPU,
    };
    Address { data: array.data(), device }
}

/// Makes what is queued on `later` from now on wait for what is queued on `earlier`.
fn order(backend: DeviceRef, earlier: Device, later: Device) -> Result<()> {
    let event = backend.record()(earlier.id).into_result()?;
    // SAFETY: this backend made the event.
    unsafe { backend.follow()(later.id, &event) }.into()
}

/// Only a copy to host memory waits.
///
/// # Safety
/// Both must be dense and of one size, and one must be on a GPU.
pub(crate) unsafe fn copy(from: &Array, to: &Array) -> Result<()> {
    let (source, target, bytes) = (address(from), address(to), to.bytes());
    if bytes == 0 || from.is_same(to) {
        return Ok(());
    }
    if from.overlaps(to) {
        let apart = Array::allocate(from.shape(), from.dtype(), from.device())?;
        // SAFETY: the caller's promise, and nothing else knows the new array.
        return unsafe { copy(from, &apart).and_then(|()| copy(&apart, to)) };
    }
    let backend = open(if to.is_on_gpu() { target } else { source }.device.id)?;
    // SAFETY: the caller's promise, and they do not overlap.
    let queue = || unsafe { backend.copy()(source, target, bytes) }.into_result();
    match (source.device.kind, target.device.kind) {
        (DeviceKind::GPU, DeviceKind::GPU) if source.device != target.device => {
            order(backend, source.device, target.device)?;
            queue()?;
            order(backend, target.device, source.device)
        }
        (DeviceKind::CPU_PINNED, _) => {
            queue()?;
            let event = backend.record()(target.device.id).into_result()?;
            from.storage().memory.read_until(target.device.id, event);
            Ok(())
        }
        (_, DeviceKind::GPU) => queue(),
        _ => queue().and_then(|()| synchronize(source.device.id)),
    }
}

/// # Safety
/// `from` must be dense and on a GPU, and `to` must have room for its bytes.
pub(crate) unsafe fn download(from: &Array, to: *mut u8) -> Result<()> {
    let (gpu, to) = (from.device().id, Address { data: to, device: Device::CPU });
    if from.bytes() > 0 {
        // SAFETY: the caller's promise, and the wait below ends the copy.
        unsafe { open(gpu)?.copy()(address(from), to, from.bytes()) }.into_result()?;
    }
    synchronize(gpu)
}

/// # Safety
/// `to` must be dense and on a GPU, and have as many bytes.
pub(crate) unsafe fn upload(bytes: &[u8], to: &Array) -> Result<()> {
    let from = Address { data: bytes.as_ptr().cast_mut(), device: Device::CPU };
    // SAFETY: the caller's promise, and the source has been read when this returns.
    unsafe { open(to.device().id)?.copy()(from, address(to), bytes.len()) }.into()
}

/// # Safety
/// The array must be dense and on a GPU.
pub(crate) unsafe fn zero(array: &Array) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { open(array.device().id)?.zero()(address(array), array.bytes()) }.into()
}
