//! An array of a batch, while it is being filled.

use remx_sdk::arrays::Array;
use remx_sdk::{DType, Device, Number, Result, Spec};

pub struct Buffer {
    array: Array,
    start: *mut u8,
    count: usize,
    spec: Spec,
}

/// The elements of one example.
pub struct Slot<'a> {
    pub bytes: &'a mut [u8],
    pub dtype: DType,
}

impl Buffer {
    /// For `count` examples of this shape, which is not empty.
    pub fn new(count: usize, example: &[usize], dtype: DType, device: Device) -> Result<Self> {
        let spec = Spec::new(&[&[count], example].concat(), dtype);
        let array = Array::allocate(&spec, device)?;
        Ok(Self { start: array.data()?, array, count, spec })
    }

    /// As [`Buffer::new`], but labels of one number each make a vector.
    pub fn for_labels(count: usize, label: &[usize], dtype: DType, device: Device) -> Result<Self> {
        let is_number = label.iter().all(|&length| length == 1);
        Self::new(count, if is_number { &[] } else { label }, dtype, device)
    }

    pub fn slots(&mut self) -> impl ExactSizeIterator<Item = Slot<'_>> + Send {
        // SAFETY: the array has that many initialised bytes, and nothing else knows it yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.start, self.spec.bytes()) };
        let dtype = self.spec.dtype();
        bytes.chunks_exact_mut(bytes.len() / self.count).map(move |bytes| Slot { bytes, dtype })
    }

    pub fn finish(self) -> Array {
        self.array
    }
}

impl Slot<'_> {
    pub fn fill<T: Number>(self, values: &[T]) {
        let (start, size) = (self.bytes.as_mut_ptr(), self.dtype.size());
        assert!(values.len() * size == self.bytes.len() && start.addr() % size == 0);
        // SAFETY: the length and the alignment have just been checked.
        unsafe { T::store(values, self.dtype, start) };
    }
}
