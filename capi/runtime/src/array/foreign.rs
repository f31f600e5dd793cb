//! Arrays whose memory is shared with another library or process.

use std::ffi::c_int;
use std::ptr::NonNull;

use remx_abi::{DType, Device, DeviceKind, Result, ensure};

use super::{Array, checked_bytes};
use crate::device::{Memory, Segment, check_device};

const SHARED: Device = Device { kind: DeviceKind::CPU_SHARED, id: 0 };

/// Another library does not know our stream, so it gets GPU memory back only once that is idle.
struct Loan {
    gpu: Option<i32>,
    _owner: Box<dyn Send + Sync>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A GPU that has failed does nothing more, and says so at each later use.
        self.gpu.into_iter().for_each(|gpu| drop(crate::device::gpu::drain(gpu)));
    }
}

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
    let gpu = (device.kind == DeviceKind::GPU).then_some(device.id);
    let loan = Box::new(Loan { gpu, _owner: owner() });
    Ok(Array::in_memory(Memory::foreign(start, loan), shape, dtype, device))
}

/// The key of a segment that starts with the array's elements, and the array that keeps it
/// open: the given one, or else a copy.
pub fn share(array: &Array) -> Result<(c_int, Array)> {
    array.wait()?;
    if let Some(segment) = array.storage.memory.segment().filter(|_| array.offset == 0) {
        return Ok((segment.lend()?, array.clone()));
    }
    let copy = Array::allocate(array.shape(), array.dtype(), SHARED)?;
    super::copy(array, &copy);
    share(&copy)
}

/// An array at the start of a shared segment.
///
/// # Safety
/// The key must be the caller's to give away, or one that [`share`] has returned in `process`. It stays
/// the caller's if this fails.
pub unsafe fn from_shared(
    process: c_int,
    key: c_int,
    shape: &[usize],
    dtype: DType,
) -> Result<Array> {
    // SAFETY: the caller's promise.
    let segment = unsafe { Segment::adopt(process, key, checked_bytes(shape, dtype)?) }?;
    Ok(Array::in_memory(Memory::shared(segment), shape, dtype, SHARED))
}
