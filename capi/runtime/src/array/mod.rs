//! Arrays and their views.

pub(crate) mod backlog;
mod contents;
mod deferred_error;
mod derived;
pub mod foreign;
mod gpu_copy;
pub(crate) mod holder;
mod locks;
mod ownership;
mod snapshot;
mod sparse;
mod sparse_format;
mod storage;

use std::sync::{Arc, Weak};

pub(crate) use contents::{copy, transfer};
pub(crate) use deferred_error::{DeferredError, Failures, mark_written, raise, raise_unseen};
pub(crate) use derived::keep_nothing_derived;
pub(crate) use locks::{Claims, Held, release};
use remx_abi::{DType, Device, DeviceKind, Result, Spec, Tuple, bail, ensure, error};
use smallvec::SmallVec;
pub use snapshot::Snapshot;
pub(crate) use storage::Storage;

use crate::device::{Memory, check_device};

/// The most axes that an array can have.
pub const MAX_RANK: usize = 32;

/// A row-major range of a storage. Clones share the memory.
pub struct Array {
    storage: Arc<Storage>,
    offset: usize,
    shape: SmallVec<[usize; 4]>,
    dtype: DType,
}

impl Clone for Array {
    /// The derived one would copy the shape item by item.
    #[inline]
    fn clone(&self) -> Self {
        let Self { storage, offset, shape, dtype } = self;
        Self { storage: storage.clone(), offset: *offset, shape: short_copy(shape), dtype: *dtype }
    }
}

#[inline]
fn short_copy(shape: &[usize]) -> SmallVec<[usize; 4]> {
    if shape.len() > 4 {
        return SmallVec::from_slice(shape);
    }
    SmallVec::from_buf_and_len(
        std::array::from_fn(|i| shape.get(i).map_or(0, |dim| *dim)),
        shape.len(),
    )
}

/// The size of a tensor, if one of this shape and type can exist. Everything that makes a shape
/// checks it here, so nothing else has to fear an overflow.
pub(crate) fn checked_bytes(shape: &[usize], dtype: DType) -> Result<usize> {
    ensure!(dtype.is_known(), "{} is not the code of a type", dtype.0);
    ensure!(
        shape.len() <= MAX_RANK,
        "an array has at most {MAX_RANK} dimensions, not {}",
        shape.len()
    );
    let extent = shape.iter().try_fold(dtype.size(), |bytes, &dim| bytes.checked_mul(dim.max(1)));
    match extent.filter(|&bytes| bytes <= isize::MAX as usize) {
        Some(bytes) => Ok(if shape.contains(&0) { 0 } else { bytes }),
        None => bail!("an array of shape {} is too large", Tuple(shape)),
    }
}

impl Array {
    /// The contents are arbitrary.
    pub fn allocate(shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        check_device(device)?;
        let bytes = checked_bytes(shape, dtype)?;
        Ok(Self::in_memory(Memory::for_device(bytes, device)?, shape, dtype, device))
    }

    /// `memory` must hold a tensor of this shape and type.
    fn in_memory(memory: Memory, shape: &[usize], dtype: DType, device: Device) -> Self {
        let bytes = shape.iter().product::<usize>() * dtype.size();
        let storage = Arc::new(Storage::new(memory, bytes, device));
        Self { storage, offset: 0, shape: short_copy(shape), dtype }
    }

    pub(crate) fn for_spec(spec: &Spec, device: Device) -> Result<Self> {
        Self::allocate(spec.shape(), spec.dtype(), device)
    }

    pub fn zeros(spec: &Spec, device: Device) -> Result<Self> {
        let array = Self::for_spec(spec, device)?;
        array.zero_bytes().map(|()| array)
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn device(&self) -> Device {
        self.storage.device
    }

    /// Where results computed from it go: pinned and shared memory are not passed on.
    pub(crate) fn result_device(&self) -> Device {
        if self.is_on_gpu() {
            self.device()
        } else {
            Device { kind: DeviceKind::CPU, ..self.device() }
        }
    }

    pub fn is_on_gpu(&self) -> bool {
        self.device().kind == DeviceKind::GPU
    }

    pub fn spec(&self) -> Spec {
        Spec::new(&self.shape, self.dtype)
    }

    pub(crate) fn has_spec(&self, spec: &Spec) -> bool {
        self.shape() == spec.shape() && self.dtype == spec.dtype()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of its own memory, of which a sparse array has none.
    pub fn bytes(&self) -> usize {
        if self.is_sparse() { 0 } else { self.size() * self.dtype.size() }
    }

    /// The first element. Whoever uses it must order that with the engine's work. To hand it out, see
    /// [`Array::expose`].
    pub fn data(&self) -> *mut u8 {
        self.storage.memory.start().wrapping_add(self.offset)
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// Equal for arrays that share a storage.
    pub(crate) fn storage_id(&self) -> usize {
        Arc::as_ptr(&self.storage).addr()
    }

    pub(crate) fn fills_storage(&self) -> bool {
        self.bytes() == self.storage.bytes
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.data() == other.data() && self.shape == other.shape && self.dtype == other.dtype
    }

    /// A view that starts `skipped` elements in.
    pub(crate) fn view(&self, skipped: usize, shape: &[usize]) -> Result<Self> {
        if self.is_sparse() {
            let is_whole = skipped == 0 && shape == self.shape();
            return if is_whole { Ok(self.clone()) } else { self.clone().dense() };
        }
        let start = skipped.saturating_mul(self.dtype.size());
        let fits = start.saturating_add(checked_bytes(shape, self.dtype)?) <= self.bytes();
        fits.then(|| Self {
            offset: self.offset + start,
            shape: SmallVec::from_slice(shape),
            ..self.clone()
        })
        .ok_or_else(|| {
            error!("shape {} does not fit in shape {}", Tuple(shape), Tuple(&self.shape))
        })
    }

    /// A copy in memory of its own. A deferred error comes along.
    pub(crate) fn duplicate(&self) -> Result<Self> {
        self.duplicate_on(self.device())
    }

    pub fn duplicate_on(&self, device: Device) -> Result<Self> {
        let made = Self::with_storage(&self.spec(), self.storage_kind(), device)?;
        self.copy_to(&made).map(|()| made)
    }

    /// Copies into an array of the same size, type and storage kind.
    pub(crate) fn copy_to(&self, to: &Self) -> Result<()> {
        if self.is_sparse() {
            return self.copy_parts(to);
        }
        self.pass_state_to(to);
        copy(self, to);
        Ok(())
    }

    /// What a kernel has saved for its backward pass goes with each copy of its carrier.
    pub(crate) fn pass_state_to(&self, to: &Self) {
        let state = self.storage.attachment.lock().clone();
        let former = std::mem::replace(&mut *to.storage.attachment.lock(), state);
        drop(former);
    }

    /// What tells it from other arrays, for as long as that is kept.
    pub(crate) fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.storage), self.offset, self.size())
    }
}

/// It keeps the storage's address from being used again, but not its memory.
#[derive(Clone)]
pub(crate) struct Identity(Weak<Storage>, usize, usize);

impl Identity {
    pub fn is_of(&self, array: &Array) -> bool {
        self.key() == [array.storage_id(), array.offset, array.size()]
    }

    /// The dense array again, if something has kept it. `spec` must be the one that it had.
    pub fn revive(&self, spec: &Spec) -> Option<Array> {
        let (shape, dtype) = (short_copy(spec.shape()), spec.dtype());
        Some(Array { storage: self.0.upgrade()?, offset: self.1, shape, dtype })
    }

    pub fn key(&self) -> [usize; 3] {
        [self.0.as_ptr().addr(), self.1, self.2]
    }
}

impl AsRef<Array> for Array {
    fn as_ref(&self) -> &Array {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_share_memory_and_stay_inside() {
        let array = Array::zeros(&Spec::new(&[3, 2], DType::U8), Device::CPU).unwrap();
        let (middle, last) = (array.view(2, &[2]).unwrap(), array.view(4, &[2]).unwrap());
        middle.write(|bytes| bytes.copy_from_slice(&[7, 8]));
        assert_eq!(array.read(<[u8]>::to_vec).unwrap(), [0, 0, 7, 8, 0, 0]);
        assert!(middle.overlaps(&array) && !middle.overlaps(&last));
        assert!(middle.view(1, &[2]).is_err());
    }

    #[test]
    fn sizes_that_overflow_are_refused_even_when_empty() {
        assert!(checked_bytes(&[1 << 40, 1 << 40], DType::F32).is_err());
        assert!(checked_bytes(&[1 << 40, 1 << 40, 0], DType::F32).is_err());
        assert_eq!(checked_bytes(&[1 << 40, 0], DType::F32), Ok(0));
    }
}
