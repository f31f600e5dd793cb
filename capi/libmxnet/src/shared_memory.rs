//! Arrays that other processes can map. A segment's id is a file descriptor.

use std::ffi::c_int;

use remx_abi::{DType, Result};
use remx_runtime::array::foreign;
use remx_runtime::autograd::NdArray;

use crate::contents::read_shape;
use crate::ffi::{Handle, List, New, Out, slot, status};

/// Duplicate the descriptor at once. An array that does not start a shared segment is copied to
/// one, which lives until this thread's next call.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetSharedMemHandle(
    array: Handle<NdArray>,
    process: Out<c_int>,
    descriptor: Out<c_int>,
) -> c_int {
    status(|| {
        let array = array.get()?.array()?.dense()?;
        let (id, shared) = foreign::share(&array)?;
        slot!().list((shared.data() != array.data()).then_some(shared));
        process.set_count(std::process::id() as usize)?;
        descriptor.set(id)
    })
}

fn adopt<D: Copy + Into<i64>>(
    process: c_int,
    descriptor: c_int,
    dims: &[D],
    dtype: c_int,
) -> Result<NdArray> {
    // SAFETY: the callers below are given the descriptor.
    unsafe { foreign::from_shared(process, descriptor, &read_shape(dims)?, DType(dtype)) }
        .map(NdArray::from)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateFromSharedMem(
    process: c_int,
    descriptor: c_int,
    dims: List<u32>,
    rank: u32,
    dtype: c_int,
    out: New<NdArray>,
) -> c_int {
    status(|| out.hand(adopt(process, descriptor, dims.get(rank)?, dtype)?))
}

/// On success the array owns the descriptor.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateFromSharedMemEx(
    process: c_int,
    descriptor: c_int,
    dims: List<c_int>,
    rank: c_int,
    dtype: c_int,
    out: New<NdArray>,
) -> c_int {
    status(|| out.hand(adopt(process, descriptor, dims.get(rank)?, dtype)?))
}
