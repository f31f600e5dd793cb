//! The shapes and elements of arrays, to and from C.

use remx_abi::{Result, ensure, error};
use remx_runtime::array::Array;

use crate::ffi::{List, Out};

pub fn read_shape<D: Copy + Into<i64>>(dims: &[D]) -> Result<Vec<usize>> {
    let dim =
        |dim: i64| dim.try_into().map_err(|_| error!("an array cannot have a dimension of {dim}"));
    dims.iter().map(|&given| dim(given.into())).collect()
}

pub fn narrow_shape<D: TryFrom<usize>>(shape: &[usize]) -> Result<Vec<D>> {
    let dim = |&dim: &usize| {
        dim.try_into().map_err(|_| error!("a dimension of {dim} needs a 64-bit function"))
    };
    shape.iter().map(dim).collect()
}

fn check_size(array: &Array, size: usize) -> Result<()> {
    let own = array.clone().dense()?.size();
    ensure!(size == own, "the buffer has {size} elements, but the array has {own}");
    Ok(())
}

/// `size` is the number of elements in the buffer.
pub fn copy_in(array: &Array, buffer: &List<u8>, size: usize) -> Result<()> {
    check_size(array, size)?;
    array.set_bytes(buffer.get(array.bytes())?)
}

pub fn copy_out(array: &Array, buffer: &Out<u8>, size: usize) -> Result<()> {
    check_size(array, size)?;
    array.read(|bytes| buffer.copy_from(bytes))?
}
