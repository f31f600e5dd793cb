//! Arrays in files and buffers, and the files of checkpoints.

use std::ffi::{c_char, c_int};

use remx_abi::Result;
use remx_runtime::autograd::NdArray;
use remx_runtime::files::{self, ArrayList};

use crate::ffi::{Handle, List, New, NewList, Out, Text, slot, status};
use crate::library::with_plugins;

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySave(
    path: Text,
    count: u32,
    arrays: List<Handle<NdArray>>,
    names: List<Text>,
) -> c_int {
    with_plugins(|| {
        let arrays = arrays.values(count)?.into_iter().map(NdArray::get).collect();
        let names = names
            .texts(if names.is_null() { 0 } else { count })?
            .into_iter()
            .map(str::to_owned)
            .collect();
        files::save_arrays(path.path()?, &ArrayList { arrays, names })
    })
}

/// Saves any bytes as safely as `MXNDArraySave` saves arrays.
#[unsafe(no_mangle)]
extern "C" fn RemxSaveBytes(path: Text, bytes: List<u8>, size: usize) -> c_int {
    status(|| files::save_bytes(path.path()?, bytes.get(size)?))
}

/// Holds back this thread's saves of arrays, symbols and bytes until `RemxEndCheckpoint`.
#[unsafe(no_mangle)]
extern "C" fn RemxBeginCheckpoint() -> c_int {
    files::begin_checkpoint();
    0
}

/// Puts all the files that were held back in their places, or none. If `keep` is 0 they are dropped.
#[unsafe(no_mangle)]
extern "C" fn RemxEndCheckpoint(keep: c_int) -> c_int {
    status(|| files::end_checkpoint(keep != 0))
}

fn return_list(
    list: ArrayList,
    count: &Out<u32>,
    arrays: &NewList<NdArray>,
    name_count: &Out<u32>,
    names: &Out<*const *const c_char>,
) -> Result<()> {
    let slot = slot!();
    count.set_count(list.arrays.len())?;
    name_count.set_count(list.names.len())?;
    names.set(slot.texts(list.names))?;
    arrays.hand_all(slot, list.arrays.into_iter().map(NdArray::from))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoad(
    path: Text,
    count: Out<u32>,
    arrays: NewList<NdArray>,
    name_count: Out<u32>,
    names: Out<*const *const c_char>,
) -> c_int {
    with_plugins(|| {
        return_list(files::load_arrays(path.path()?)?, &count, &arrays, &name_count, &names)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoadFromBuffer(
    buffer: List<u8>,
    size: usize,
    count: Out<u32>,
    arrays: NewList<NdArray>,
    name_count: Out<u32>,
    names: Out<*const *const c_char>,
) -> c_int {
    with_plugins(|| {
        return_list(
            files::arrays_from_bytes(buffer.get(size)?)?,
            &count,
            &arrays,
            &name_count,
            &names,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySaveRawBytes(
    array: Handle<NdArray>,
    size: Out<usize>,
    buffer: Out<*const u8>,
) -> c_int {
    status(|| {
        let bytes = files::array_to_bytes(array.get()?.get().as_ref())?;
        size.set(bytes.len())?;
        buffer.set(slot!().list(bytes))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoadFromRawBytes(buffer: List<u8>, size: usize, out: New<NdArray>) -> c_int {
    status(|| out.hand(NdArray::from(files::array_from_bytes(buffer.get(size)?)?)))
}
