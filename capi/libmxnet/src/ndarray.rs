//! Makes, inspects, views and copies arrays.

use std::ffi::{c_int, c_void};

use remx_abi::{DType, Result, StorageKind, ensure, error};
use remx_runtime::array::Array;
use remx_runtime::handle::NdArray;
use remx_runtime::{engine, mode, views};

use crate::ffi::{Handle, List, Out, slot, status};
use crate::library::{device, with_plugins};

/// The code of an array's storage type.
pub fn storage_code(array: &NdArray) -> c_int {
    array.get().map_or(StorageKind::UNKNOWN, |array| array.storage_kind()).0
}

pub fn read_shape<D: Copy + Into<i64>>(dims: &[D]) -> Result<Vec<usize>> {
    let dim = |&dim: &D| {
        dim.into()
            .try_into()
            .map_err(|_| error!("an array cannot have a dimension of {}", dim.into()))
    };
    dims.iter().map(dim).collect()
}

fn create<D: Copy + Into<i64>>(
    dims: &[D],
    kind: c_int,
    id: c_int,
    dtype: c_int,
) -> Result<NdArray> {
    Array::allocate(&read_shape(dims)?, DType(dtype), device(kind, id)).map(NdArray::from)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateNone(out: Out<*mut c_void>) -> c_int {
    status(|| out.hand(NdArray::default()))
}

// Large arrays take no memory until they are written, so `delay` is never needed.

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreate(
    dims: List<u32>,
    rank: u32,
    kind: c_int,
    id: c_int,
    delay: c_int,
    out: Out<*mut c_void>,
) -> c_int {
    MXNDArrayCreateEx(dims, rank, kind, id, delay, DType::F32.0, out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateEx(
    dims: List<u32>,
    rank: u32,
    kind: c_int,
    id: c_int,
    _delay: c_int,
    dtype: c_int,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| out.hand(create(dims.get(rank)?, kind, id, dtype)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateEx64(
    dims: List<i64>,
    rank: c_int,
    kind: c_int,
    id: c_int,
    _delay: c_int,
    dtype: c_int,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| out.hand(create(dims.get(rank)?, kind, id, dtype)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFree(array: Handle<NdArray>) -> c_int {
    status(|| array.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXShallowCopyNDArray(array: Handle<NdArray>, out: Out<*mut c_void>) -> c_int {
    status(|| out.hand(array.get()?.clone()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayDetach(array: Handle<NdArray>, out: Out<*mut c_void>) -> c_int {
    status(|| out.hand(NdArray::from(array.get()?.get())))
}

fn get_shape<D: TryFrom<usize> + 'static>(
    array: &NdArray,
    rank: &Out<c_int>,
    dims: &Out<*const D>,
) -> Result<()> {
    let Some(array) = array.get() else { return rank.set(if mode::is_numpy() { -1 } else { 0 }) };
    let dim = |&dim: &usize| {
        dim.try_into().map_err(|_| error!("a dimension of {dim} needs MXNDArrayGetShapeEx64"))
    };
    rank.set_count(array.shape().len())?;
    dims.set(slot!().list(array.shape().iter().map(dim).collect::<Result<Vec<D>>>()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetShapeEx(
    array: Handle<NdArray>,
    rank: Out<c_int>,
    dims: Out<*const c_int>,
) -> c_int {
    status(|| get_shape(array.get()?, &rank, &dims))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetShapeEx64(
    array: Handle<NdArray>,
    rank: Out<c_int>,
    dims: Out<*const i64>,
) -> c_int {
    status(|| get_shape(array.get()?, &rank, &dims))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetDType(array: Handle<NdArray>, out: Out<c_int>) -> c_int {
    status(|| out.set(array.get()?.get().map_or(DType::UNKNOWN, |array| array.dtype()).0))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetStorageType(array: Handle<NdArray>, out: Out<c_int>) -> c_int {
    status(|| out.set(storage_code(array.get()?)))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetContext(
    array: Handle<NdArray>,
    kind: Out<c_int>,
    id: Out<c_int>,
) -> c_int {
    status(|| {
        let device = array.get()?.get().map_or(device(0, 0), |array| array.device());
        kind.set(device.kind.0)?;
        id.set(device.id)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetData(array: Handle<NdArray>, out: Out<*mut u8>) -> c_int {
    status(|| {
        let values = |array: Array| {
            Ok::<_, remx_abi::Error>(if array.is_sparse() {
                array.unchecked_parts()?[0].data()
            } else {
                array.data()
            })
        };
        out.set(array.get()?.get().map_or(Ok(std::ptr::null_mut()), values)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySlice(
    array: Handle<NdArray>,
    begin: u32,
    end: u32,
    out: Out<*mut c_void>,
) -> c_int {
    MXNDArraySlice64(array, begin.into(), end.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySlice64(
    array: Handle<NdArray>,
    begin: i64,
    end: i64,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| out.hand(views::slice(array.get()?, begin, end)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayAt(array: Handle<NdArray>, index: u32, out: Out<*mut c_void>) -> c_int {
    MXNDArrayAt64(array, index.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayAt64(array: Handle<NdArray>, index: i64, out: Out<*mut c_void>) -> c_int {
    with_plugins(|| out.hand(views::at(array.get()?, index)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayReshape64(
    array: Handle<NdArray>,
    rank: c_int,
    dims: List<i64>,
    reverse: bool,
    out: Out<*mut c_void>,
) -> c_int {
    with_plugins(|| out.hand(views::reshape(array.get()?, dims.get(rank)?, reverse)?))
}

fn with_size(array: &NdArray, size: usize) -> Result<Array> {
    let array = array.array()?.dense()?;
    ensure!(
        size == array.size(),
        "the buffer has {size} elements, but the array has {}",
        array.size()
    );
    Ok(array)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyFromCPU(
    array: Handle<NdArray>,
    data: List<u8>,
    size: usize,
) -> c_int {
    status(|| {
        let array = with_size(array.get()?, size)?;
        let data = data.get(array.bytes())?;
        array.write(|bytes| bytes.copy_from_slice(data));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyToCPU(array: Handle<NdArray>, data: Out<u8>, size: usize) -> c_int {
    status(|| with_size(array.get()?, size)?.read(|bytes| data.copy_from(bytes))?)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToRead(array: Handle<NdArray>) -> c_int {
    status(|| array.get()?.get().map_or(Ok(()), |array| array.read(|_| ())))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToWrite(array: Handle<NdArray>) -> c_int {
    status(|| {
        array.get()?.get().map_or(Ok(()), |array| array.read(|_| ()).map(|()| array.write(|_| ())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitAll() -> c_int {
    status(engine::wait_all)
}
