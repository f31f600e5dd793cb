//! The arrays of a parameter file as plain floats, such as a mean image.

use std::ffi::{CString, c_char, c_int};

use remx_abi::{DType, Device, Result, error};
use remx_runtime::array::Array;
use remx_runtime::base::Boxed;
use remx_runtime::files::arrays_from_bytes;
use remx_runtime::graph::eager;

use crate::contents::narrow_shape;
use crate::ffi::{Handle, List, New, Out, c_string, status};
use crate::library::with_plugins;

struct Item {
    name: CString,
    shape: Vec<u32>,
    floats: Array,
}

struct FloatArrays(Vec<Item>);

impl Boxed for FloatArrays {
    const KIND: &'static str = "NDListHandle";
}

fn item(name: &str, array: Option<Array>) -> Result<Item> {
    let array = array.ok_or_else(|| error!("it is empty"))?;
    let floats = Array::allocate(array.shape(), DType::F32, Device::CPU)?;
    eager::copy(&array, &floats)?;
    floats.wait()?;
    Ok(Item { name: c_string(name), shape: narrow_shape(array.shape())?, floats })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDListCreate(
    bytes: List<u8>,
    size: c_int,
    out: New<FloatArrays>,
    count: Out<u32>,
) -> c_int {
    with_plugins(|| {
        let list = arrays_from_bytes(bytes.get(size)?)?;
        let item = |(index, array)| {
            let name = list.names.get(index).map_or("", String::as_str);
            item(name, array).map_err(|error| error.within(format_args!("array {index}")))
        };
        let items = list.arrays.into_iter().enumerate().map(item).collect::<Result<Vec<_>>>()?;
        count.set_count(items.len())?;
        out.hand(FloatArrays(items))
    })
}

/// The results live as long as the list. An array without a name has an empty one.
#[unsafe(no_mangle)]
extern "C" fn MXNDListGet(
    list: Handle<FloatArrays>,
    index: u32,
    name: Out<*const c_char>,
    data: Out<*const f32>,
    dims: Out<*const u32>,
    rank: Out<u32>,
) -> c_int {
    status(|| {
        let FloatArrays(items) = list.get()?;
        let missing = || error!("the list has {} arrays, so no array {index}", items.len());
        let item = items.get(index as usize).ok_or_else(missing)?;
        name.set(item.name.as_ptr())?;
        data.set(item.floats.data().cast())?;
        dims.set(item.shape.as_ptr())?;
        rank.set_count(item.shape.len())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDListFree(list: Handle<FloatArrays>) -> c_int {
    status(|| list.free())
}
