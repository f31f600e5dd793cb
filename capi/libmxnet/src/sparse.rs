//! Makes sparse arrays, and reads and replaces their parts.

use std::ffi::{c_int, c_void};

use remx_abi::{DType, Device, Result, Spec, StorageKind, ensure, error};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::graph::eager;

use crate::ffi::{Handle, List, Out, status};
use crate::library::{device, with_plugins};
use crate::ndarray::read_shape;

fn create(
    storage: c_int,
    shape: &[usize],
    [kind, id, dtype]: [c_int; 3],
    index_types: &[c_int],
) -> Result<NdArray> {
    let is_int64 = index_types.iter().all(|&code| DType(code) == DType::I64);
    ensure!(is_int64, "the indices of a sparse array must be int64");
    ensure!(StorageKind(storage).is_sparse(), "{storage} is not the code of a sparse storage type");
    Array::with_storage(&Spec::new(shape, DType(dtype)), StorageKind(storage), device(kind, id))
        .map(NdArray::from)
}

// A new array stores nothing, and each part takes the shape of what is copied into it.

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateSparseEx(
    storage: c_int,
    dims: List<u32>,
    rank: u32,
    kind: c_int,
    id: c_int,
    _delay: c_int,
    dtype: c_int,
    index_count: u32,
    index_types: List<c_int>,
    _index_ranks: List<u32>,
    _index_dims: List<u32>,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| {
        out.hand(create(
            storage,
            &read_shape(dims.get(rank)?)?,
            [kind, id, dtype],
            index_types.get(index_count)?,
        )?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateSparseEx64(
    storage: c_int,
    dims: List<i64>,
    rank: c_int,
    kind: c_int,
    id: c_int,
    _delay: c_int,
    dtype: c_int,
    index_count: u32,
    index_types: List<c_int>,
    _index_ranks: List<c_int>,
    _index_dims: List<i64>,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| {
        out.hand(create(
            storage,
            &read_shape(dims.get(rank)?)?,
            [kind, id, dtype],
            index_types.get(index_count)?,
        )?)
    })
}

fn auxiliary(array: &NdArray, index: i64) -> Result<Array> {
    let array = array.array()?;
    let part = array
        .unchecked_parts()?
        .into_iter()
        .skip(1)
        .nth(usize::try_from(index).unwrap_or(usize::MAX));
    part.ok_or_else(|| error!("a {} array has no auxiliary array {index}", array.storage_kind()))
}

fn copy_as(from: &Array, dtype: DType, device: Device) -> Result<Array> {
    let copy = Array::allocate(from.shape(), dtype, device)?;
    eager::copy(from, &copy).map(|()| copy)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxType(array: Handle<NdArray>, index: u32, out: Out<c_int>) -> c_int {
    MXNDArrayGetAuxType64(array, index.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxType64(array: Handle<NdArray>, index: i64, out: Out<c_int>) -> c_int {
    status(|| out.set(auxiliary(array.get()?, index)?.dtype().0))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxNDArray(
    array: Handle<NdArray>,
    index: u32,
    out: Out<*mut c_void>,
) -> c_int {
    MXNDArrayGetAuxNDArray64(array, index.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxNDArray64(
    array: Handle<NdArray>,
    index: i64,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| {
        let (part, device) = (auxiliary(array.get()?, index)?, array.get()?.array()?.device());
        out.hand(NdArray::from(copy_as(&part, DType::I64, device)?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetDataNDArray(array: Handle<NdArray>, out: Out<*mut c_void>) -> c_int {
    with_plugins(|| {
        let array = array.get()?.array()?;
        let device = array.device();
        let values = if array.is_sparse() { array.unchecked_parts()?.remove(0) } else { array };
        out.hand(NdArray::from(copy_as(&values, values.dtype(), device)?))
    })
}

/// `part` is the auxiliary array to replace, or -1 for the values.
#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyFromNDArray(
    to: Handle<NdArray>,
    from: Handle<NdArray>,
    part: c_int,
) -> c_int {
    with_plugins(|| {
        let (to, from) = (to.get()?.array()?, from.get()?.array()?);
        ensure!(
            part == -1 || part >= 0 && to.is_sparse(),
            "the array has no auxiliary array {part}"
        );
        if !to.is_sparse() {
            return eager::copy(&from, &to);
        }
        let dtype = if part < 0 { to.dtype() } else { DType::I64 };
        let copy = copy_as(&from, dtype, to.device())?;
        copy.wait()?;
        to.set_parts((i64::from(part) + 1) as usize, vec![copy])
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCheckFormat(array: Handle<NdArray>, full: bool) -> c_int {
    status(|| array.get()?.array()?.check_format(full))
}
