//! Sparse tensors as `MXSparse` has them, and the allocator behind `alloc_sparse`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use remx_sdk::arrays::Array;
use remx_sdk::prelude::*;
use remx_sdk::sparse::Parts;
use remx_sdk::{Device, Spec, StorageKind};

use crate::entry_points::Object;
use crate::exceptions::throw;

/// An array of indices and its length. A tensor without one has null and 0.
pub type Indices = (Object, i64);
pub const NO_INDICES: Indices = (null_mut(), 0);

/// The values, `indices` and `indptr`, valid while the parts live.
pub fn addresses(parts: &Parts) -> Result<(Object, [Indices; 2])> {
    // A library writes only to new parts, which `zeros` has already taken for writing.
    let start = |part: &Array| Ok::<Object, Error>(part.address()?.cast_mut().cast());
    let list = |part: &Array| Ok::<_, Error>((start(part)?, part.spec()?.size() as i64));
    Ok(match parts {
        Parts::RowSparse { values, rows } => (start(values)?, [list(rows)?, NO_INDICES]),
        Parts::Csr { values, starts, columns } => (start(values)?, [list(columns)?, list(starts)?]),
    })
}

fn zeros(shape: &[usize], dtype: DType) -> Result<Array> {
    let spec = Spec::new(shape, dtype);
    let array = Array::allocate(&spec, Device::CPU)?;
    // SAFETY: the array is new, and that large.
    unsafe { array.address_mut()?.write_bytes(0, spec.bytes()) };
    Ok(array)
}

/// Parts for `count` rows, or CSR elements.
fn new_parts(array: &Array, count: usize) -> Result<Parts> {
    let (spec, indices) = (array.spec()?, zeros(&[count], DType::I64)?);
    let (shape, dtype) = (spec.shape(), spec.dtype());
    if array.storage()? == StorageKind::CSR {
        let starts = zeros(&[shape[0] + 1], DType::I64)?;
        return Ok(Parts::Csr { values: zeros(&[count], dtype)?, starts, columns: indices });
    }
    Ok(Parts::RowSparse { values: zeros(&[&[count], &shape[1..]].concat(), dtype)?, rows: indices })
}

/// The sparse outputs of one call, and the parts that the library has asked for.
pub struct SparseOutputs {
    /// None for a dense output.
    arrays: Vec<Option<Array>>,
    /// A library may still hold pointers into parts that it has replaced, so all are kept.
    allocated: Mutex<Vec<(usize, Parts)>>,
}

impl SparseOutputs {
    pub fn new(call: &Call) -> Result<Self> {
        let array = |port| call.is_sparse(port).then(|| call.array(port)).transpose();
        let arrays = (0..call.output_count()).map(Out).map(array).collect::<Result<_>>()?;
        Ok(Self { arrays, allocated: Mutex::default() })
    }

    fn allocate(&self, index: c_int, count: c_int, starts: c_int) -> Result<[Object; 3]> {
        let array = self.arrays.get(index as usize).and_then(Option::as_ref);
        let array = array.ok_or_else(|| error!("alloc_sparse: output {index} is not sparse"))?;
        ensure!(count >= 0, "alloc_sparse cannot provide {count} indices");
        let parts = new_parts(array, count as usize)?;
        let (values, [indices, indptr]) = addresses(&parts)?;
        ensure!(
            indptr.1 == i64::from(starts),
            "alloc_sparse: indptr_len must be {} for output {index}, not {starts}",
            indptr.1
        );
        self.allocated.lock().unwrap_or_else(PoisonError::into_inner).push((index as usize, parts));
        Ok([values, indices.0, indptr.0])
    }

    /// Gives each output its last parts, or none, and checks what the library wrote there.
    pub fn finish(self) -> Result<()> {
        let mut allocated = self.allocated.into_inner().unwrap_or_else(PoisonError::into_inner);
        for (index, array) in self.arrays.iter().enumerate() {
            let Some(array) = array else { continue };
            let last = allocated.extract_if(.., |(output, _)| *output == index).last();
            array.set_parts(last.map_or_else(|| new_parts(array, 0), |(_, parts)| Ok(parts))?)?;
            array.parts().map_err(|error| error.within(format_args!("output {index}")))?;
        }
        Ok(())
    }
}

/// # Safety
/// `outputs` must point to [`SparseOutputs`], and the last three to pointers.
pub unsafe extern "C-unwind" fn allocate_sparse(
    outputs: *const c_void,
    index: c_int,
    count: c_int,
    starts: c_int,
    values: *mut Object,
    indices: *mut Object,
    indptr: *mut Object,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let allocated = (*outputs.cast::<SparseOutputs>()).allocate(index, count, starts);
        [*values, *indices, *indptr] = allocated.unwrap_or_else(|error| throw(error));
    }
}
