//! Arrays whose memory is shared with another library or process.

use std::os::fd::RawFd;
use std::ptr::NonNull;

use remx_abi::{DType, Device, DeviceKind, Result, ensure};

use super::memory::{Memory, Segment};
use super::{Array, check_device, checked_bytes};
use crate::engine;

const SHARED: Device = Device { kind: DeviceKind::CPU_SHARED, id: 0 };

/// An array in another library's memory. It calls `owner` only if it succeeds, and drops the result
/// once nothing uses the memory.
///
/// # Safety
/// Until then `start` must point to a row-major tensor of this shape and type.
pub unsafe fn borrow(
    start: *mut u8,
    shape: &[usize],
    dtype: DType,
    device: Device,
    owner: impl FnOnce() -> Box<dyn Send + Sync>,
) -> Result<Array> {
    check_device(device)?;
    let start = match checked_bytes(shape, dtype)? {
        0 => Some(NonNull::<u64>::dangling().cast()),
        _ => NonNull::new(start),
    };
    let Some(start) = start else { remx_abi::bail!("its data is null") };
    ensure!(start.addr().get().is_multiple_of(dtype.size()), "its data is not aligned for {dtype}");
    Ok(Array::in_memory(Memory::foreign(start, owner()), shape, dtype, device))
}

/// The descriptor of a segment that starts with the array's elements, and the array that keeps it
/// open: the given one, or else a copy.
pub fn share(array: &Array) -> Result<(RawFd, Array)> {
    array.read(|_| ())?;
    if let Some(descriptor) = array.storage.memory.descriptor().filter(|_| array.offset == 0) {
        return Ok((descriptor, array.clone()));
    }
    let copy = Array::allocate(array.shape(), array.dtype(), SHARED)?;
    engine::copy(array, &copy);
    share(&copy)
}

/// An array at the start of a shared segment.
///
/// # Safety
/// The descriptor must be the caller's to give away, or one that [`share`] has returned in this
/// process. It stays the caller's if this fails.
pub unsafe fn from_shared(descriptor: RawFd, shape: &[usize], dtype: DType) -> Result<Array> {
    // SAFETY: the caller's promise.
    let segment = unsafe { Segment::adopt(descriptor, checked_bytes(shape, dtype)?) }?;
    Ok(Array::in_memory(Memory::shared(segment), shape, dtype, SHARED))
}
