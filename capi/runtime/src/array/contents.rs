//! An array's bytes, wherever they are.

use remx_abi::{Device, Result};

use super::{Array, Claims, DeferredError, backlog, gpu_copy, mark_written, raise};
use crate::device::{Memory, gpu};

impl Array {
    /// A sparse array keeps its parts in host memory, whatever its device is.
    pub(crate) fn has_gpu_memory(&self) -> bool {
        self.is_on_gpu() && !self.is_sparse()
    }

    /// Waits until it has been computed, and raises a deferred error.
    pub fn wait(&self) -> Result<()> {
        let _held = Claims::new([(self, false)]).hold();
        raise(&self.storage)?;
        if self.has_gpu_memory() { gpu::synchronize(self.device().id) } else { Ok(()) }
    }

    /// As [`Array::wait`], and for those that read it too.
    pub fn wait_to_write(&self) -> Result<()> {
        self.wait().map(|()| drop(Claims::new([(self, true)]).hold()))
    }

    /// As [`Array::wait`], and shows `reader` the bytes, or a copy if they are on a GPU.
    pub fn read<R>(&self, reader: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let _held = Claims::new([(self, false)]).hold();
        raise(&self.storage)?;
        let copy = self.has_gpu_memory().then(|| Memory::allocate(self.bytes())).transpose()?;
        let start = copy.as_ref().map_or(self.data(), Memory::start);
        // SAFETY: the view lies in the storage, a copy is as large, and the lock keeps writers out.
        unsafe {
            copy.iter().try_for_each(|_| gpu_copy::download(self, start))?;
            Ok(reader(std::slice::from_raw_parts(start, self.bytes())))
        }
    }

    /// Waits for readers and writers, and lets `writer` replace the bytes, which are in host memory.
    pub(crate) fn write<R>(&self, writer: impl FnOnce(&mut [u8]) -> R) -> R {
        assert!(!self.has_gpu_memory());
        let _held = Claims::new([(self, true)]).hold();
        mark_written(self);
        // SAFETY: the view lies in the storage, and the lock keeps all others out.
        writer(unsafe { std::slice::from_raw_parts_mut(self.data(), self.bytes()) })
    }

    /// Replaces all of its bytes.
    pub fn set_bytes(&self, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), self.bytes());
        let own = self.data().cast_const()..self.data().wrapping_add(self.bytes()).cast_const();
        // They may be those of another library's view of this memory.
        if bytes.as_ptr() < own.end && own.start < bytes.as_ptr_range().end {
            let copy = Self::allocate(self.shape(), self.dtype, Device::CPU)?;
            return copy.set_bytes(bytes).map(|()| super::copy(&copy, self));
        }
        // SAFETY: it is held and on a GPU, and has as many bytes.
        self.overwrite(|to| to.copy_from_slice(bytes), || unsafe { gpu_copy::upload(bytes, self) })
    }

    pub(super) fn zero_bytes(&self) -> Result<()> {
        // SAFETY: it is held and on a GPU.
        self.overwrite(|bytes| bytes.fill(0), || unsafe { gpu_copy::zero(self) })
    }

    /// Makes it zeros, without taking it or ending its error.
    ///
    /// # Safety
    /// The caller must hold it for writing.
    pub(crate) unsafe fn erase(&self) {
        if self.is_sparse() {
            self.drop_parts();
        } else if self.is_on_gpu() {
            // A GPU that has failed says so at each later use.
            // SAFETY: the caller's promise.
            let _ = (self.bytes() > 0).then(|| unsafe { gpu_copy::zero(self) });
        } else if !self.is_untouched() {
            // SAFETY: the caller's promise, and the view lies in the storage.
            unsafe { self.data().write_bytes(0, self.bytes()) };
        }
    }

    /// Says that it is only a buffer for what is written next. Should that fail, it has nothing good
    /// to go on from.
    pub(crate) fn discard_contents(&self) {
        self.storage.failure.discard_contents();
    }

    fn overwrite(
        &self,
        on_host: impl FnOnce(&mut [u8]),
        on_gpu: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.has_gpu_memory() {
            self.write(on_host);
            return Ok(());
        }
        let _held = Claims::new([(self, true)]).hold();
        mark_written(self);
        if self.bytes() > 0 { on_gpu() } else { Ok(()) }
    }
}

/// Copies the bytes, or passes an error on and leaves the old contents.
///
/// # Safety
/// The caller must hold both arrays.
pub(crate) unsafe fn transfer(from: &Array, to: &Array) {
    assert_eq!(from.bytes(), to.bytes());
    if let Some(failure) = DeferredError::of(from) {
        // SAFETY: the caller's promise.
        return unsafe { failure.attach_to(to) };
    }
    mark_written(to);
    if from.is_on_gpu() || to.is_on_gpu() {
        // SAFETY: the caller's promise.
        return unsafe {
            gpu_copy::copy(from, to).unwrap_or_else(|error| {
                to.discard_contents();
                DeferredError::new(error).attach_to(to);
            })
        };
    }
    // SAFETY: both have that many bytes, and the caller keeps others away.
    unsafe { std::ptr::copy(from.data(), to.data(), to.bytes()) };
}

/// Copies between arrays of one size and type, which may overlap.
pub(crate) fn copy(from: &Array, to: &Array) {
    let operands = [(from, false), (to, true)];
    if backlog::is_in_use() && backlog::blocks(&operands) {
        let [from, to] = [from, to].map(Array::clone);
        return backlog::postpone(&operands, None, Box::new(move |_| copy(&from, &to)));
    }
    let _held = Claims::new(operands).hold();
    // SAFETY: both are held.
    unsafe { transfer(from, to) }
}
