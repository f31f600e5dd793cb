//! Makes, inspects, views and copies arrays.

use std::ffi::c_int;

use remx_abi::{DType, Result, StorageKind};
use remx_runtime::array::Array;
use remx_runtime::autograd::NdArray;
use remx_runtime::autograd::views;
use remx_runtime::base::mode;
use remx_runtime::engine;

pub use crate::contents::read_shape;
use crate::contents::{copy_in, copy_out, narrow_shape};
use crate::ffi::{Handle, List, New, Out, slot, status};
use crate::library::{device, with_plugins};

/// The code of an array's storage type.
pub fn storage_code(array: &NdArray) -> c_int {
    array.get().map_or(StorageKind::UNKNOWN, |array| array.storage_kind()).0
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
extern "C" fn MXNDArrayCreateNone(out: New<NdArray>) -> c_int {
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
    out: New<NdArray>,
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
    out: New<NdArray>,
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
    out: New<NdArray>,
) -> c_int {
    with_plugins(|| out.hand(create(dims.get(rank)?, kind, id, dtype)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFree(array: Handle<NdArray>) -> c_int {
    status(|| array.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXShallowCopyNDArray(array: Handle<NdArray>, out: New<NdArray>) -> c_int {
    status(|| out.hand(array.get()?.clone()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayDetach(array: Handle<NdArray>, out: New<NdArray>) -> c_int {
    status(|| out.hand(NdArray::from(array.get()?.get())))
}

/// An empty array's rank is unknown: -1 in NumPy mode where that can be said, and otherwise 0.
fn get_shape<R: TryFrom<usize> + TryFrom<i8> + Default, D: TryFrom<usize> + 'static>(
    array: &NdArray,
    rank: &Out<R>,
    dims: &Out<*const D>,
) -> Result<()> {
    let Some(array) = array.get() else {
        return rank.set(R::try_from(-i8::from(mode::is_numpy())).unwrap_or_default());
    };
    rank.set_count(array.shape().len())?;
    dims.set(slot!().list(narrow_shape(array.shape())?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetShape(
    array: Handle<NdArray>,
    rank: Out<u32>,
    dims: Out<*const u32>,
) -> c_int {
    status(|| get_shape(array.get()?, &rank, &dims))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetShape64(
    array: Handle<NdArray>,
    rank: Out<c_int>,
    dims: Out<*const i64>,
) -> c_int {
    MXNDArrayGetShapeEx64(array, rank, dims)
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
                array.unchecked_parts()?[0].expose()
            } else {
                array.expose()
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
    out: New<NdArray>,
) -> c_int {
    MXNDArraySlice64(array, begin.into(), end.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySlice64(
    array: Handle<NdArray>,
    begin: i64,
    end: i64,
    out: New<NdArray>,
) -> c_int {
    with_plugins(|| out.hand(views::slice(array.get()?, begin, end)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayAt(array: Handle<NdArray>, index: u32, out: New<NdArray>) -> c_int {
    MXNDArrayAt64(array, index.into(), out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayAt64(array: Handle<NdArray>, index: i64, out: New<NdArray>) -> c_int {
    with_plugins(|| out.hand(views::at(array.get()?, index)?))
}

/// A view in which 0 keeps a dimension, and -1 stands for what is left.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayReshape(
    array: Handle<NdArray>,
    rank: c_int,
    dims: List<c_int>,
    out: New<NdArray>,
) -> c_int {
    with_plugins(|| {
        let dims: Vec<i64> = dims.get(rank)?.iter().map(|&dim| dim.into()).collect();
        out.hand(views::reshape(array.get()?, &dims, false)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayReshape64(
    array: Handle<NdArray>,
    rank: c_int,
    dims: List<i64>,
    reverse: bool,
    out: New<NdArray>,
) -> c_int {
    with_plugins(|| out.hand(views::reshape(array.get()?, dims.get(rank)?, reverse)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyFromCPU(
    array: Handle<NdArray>,
    data: List<u8>,
    size: usize,
) -> c_int {
    status(|| copy_in(&array.get()?.array()?, &data, size))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyToCPU(array: Handle<NdArray>, data: Out<u8>, size: usize) -> c_int {
    status(|| copy_out(&array.get()?.array()?, &data, size))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToRead(array: Handle<NdArray>) -> c_int {
    status(|| array.get()?.get().map_or(Ok(()), |array| array.wait()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToWrite(array: Handle<NdArray>) -> c_int {
    status(|| array.get()?.get().map_or(Ok(()), |array| array.wait_to_write()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitAll() -> c_int {
    #[expect(clippy::redundant_closure, reason = "the profiler reads the closure's name")]
    status(|| engine::wait_all())
}
