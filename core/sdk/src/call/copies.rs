//! What a kernel sees in place of an operand that has another type, or that no lock protects.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use remx_abi::{DType, Device, Result, Spec, TensorFlags};

use super::{Call, RawTensor};
use crate::arrays::Array;
use crate::host::host;
use crate::{Element, Port, parallel, scratch};

/// From this size on, the host's pool is quicker than new pages.
const POOLED_BYTES: usize = 1 << 16;
/// The elements that one task converts.
const BLOCK: usize = 1 << 16;

/// Bytes of arbitrary contents, aligned for any element.
struct Buffer {
    start: *mut u8,
    _owner: (Vec<u64>, Option<Array>),
}

impl Buffer {
    fn new(bytes: usize) -> Result<Self> {
        if bytes < POOLED_BYTES || host().is_none() {
            let mut words = scratch::filled(0u64, bytes.div_ceil(8));
            return Ok(Self { start: words.as_mut_ptr().cast(), _owner: (words, None) });
        }
        let array = Array::allocate(&Spec::new(&[bytes], DType::U8), Device::CPU)?;
        Ok(Self { start: array.address_mut()?, _owner: (Vec::new(), Some(array)) })
    }
}

type Convert = unsafe fn(elements: *mut u8, stored: RawTensor, length: usize);

#[derive(Default)]
pub(super) struct Copies {
    /// The stored bytes of an operand that is not locked.
    private: Option<Buffer>,
    converted: Option<(Buffer, Convert)>,
}

/// Converts between `length` elements of `T` and a tensor, in parallel.
///
/// # Safety
/// Both must have that many, the target must be the caller's to write, and the source be valid.
unsafe fn convert<T: Element, const LOADS: bool>(
    elements: *mut u8,
    stored: RawTensor,
    length: usize,
) {
    // SAFETY: the caller's promise.
    let elements = unsafe { from_raw_parts_mut(elements.cast::<T>(), length) };
    parallel::rows(elements, BLOCK, BLOCK, |block, elements| {
        let whole = stored;
        let (data, dtype) = (whole.data, whole.dtype);
        // SAFETY: the tensor has this block too, and no other task has it.
        unsafe {
            let data = data.add(block * BLOCK * dtype.size());
            if LOADS { T::load(dtype, data, elements) } else { T::store(elements, dtype, data) }
        }
    });
}

impl Copies {
    /// With where the elements of a dense operand on the CPU are, as `T`.
    pub fn new<T: Element>(call: &Call, port: Port) -> Result<(Self, *mut T)> {
        let (tensor, length, mut copies) = (call.tensor(port), call.size(port), Self::default());
        let has_contents = matches!(port, Port::In(_)) || call.is_zeroed(port);
        if tensor.flags.has(TensorFlags::UNLOCKED) {
            let bytes = length * tensor.dtype.size();
            let private = copies.private.insert(Buffer::new(bytes)?);
            if has_contents {
                // SAFETY: the buffer is new, and that large.
                let bytes = unsafe { from_raw_parts_mut(private.start, bytes) };
                call.operand(port)?.read_bytes(bytes)?;
            }
        }
        let stored = copies.stored(call, port);
        if T::is_native(tensor.dtype) {
            return Ok((copies, stored.data.cast()));
        }
        let buffer = Buffer::new(length.saturating_mul(size_of::<T>()))?;
        let elements = buffer.start;
        // SAFETY: the buffer is new, and like the tensor has `length` elements. Zeros are valid in any type.
        unsafe {
            if !T::TAKES_ANY_BITS {
                elements.write_bytes(0, length * size_of::<T>());
            }
            if has_contents {
                convert::<T, true>(elements, stored, length);
            }
        }
        copies.converted = Some((buffer, convert::<T, false>));
        Ok((copies, elements.cast()))
    }

    fn stored<'a>(&self, call: &Call<'a>, port: Port) -> RawTensor<'a> {
        let tensor = call.tensor(port);
        let data = self.private.as_ref().map_or(tensor.data, |private| private.start);
        RawTensor { data, shape: tensor.shape.as_slice(), dtype: tensor.dtype }
    }

    /// # Safety
    /// They must have been made for this writable operand, and nothing may borrow it or them.
    pub unsafe fn write_back(&self, call: &Call, port: Port) -> Result<()> {
        let (stored, length) = (self.stored(call, port), call.size(port));
        // SAFETY: the caller's promise.
        unsafe {
            if let Some((buffer, store)) = &self.converted {
                store(buffer.start, stored, length);
            }
            let Some(private) = &self.private else { return Ok(()) };
            call.operand(port)?
                .write_bytes(from_raw_parts(private.start, length * stored.dtype.size()))
        }
    }
}
