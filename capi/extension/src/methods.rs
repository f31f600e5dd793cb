//! The library's functions on one array. Those that may wait release the GIL.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};

use smallvec::SmallVec;

use crate::array::{Array, instantiate};
use crate::frontend::{Handle, Library, host};
use crate::python::{Object, Owned, boolean, integer, none, tuple, without_gil};

/// Calls a function of the library on an array's handle, and checks its status.
macro_rules! call {
    ($array:expr, |$library:ident, $handle:ident| $call:expr) => {{
        let host = host()?;
        let ($library, $handle) = (&host.library, Array::require($array, host)?.handle());
        // SAFETY: the library checks the handle, and the other arguments outlive the call.
        host.check(unsafe { $call })?
    }};
}

pub extern "C" fn shape(_: &Object, array: &Object) -> Option<Owned> {
    let (mut rank, mut dims) = (0, null());
    call!(array, |library, handle| (library.MXNDArrayGetShapeEx64)(handle, &mut rank, &mut dims));
    if rank < 0 {
        return Some(none().own());
    }
    // Making a tuple can run finalizers, which may ask for other shapes.
    // SAFETY: the library has given `rank` dimensions.
    let dims: SmallVec<[i64; 6]> =
        (0..rank as usize).map(|axis| unsafe { *dims.add(axis) }).collect();
    tuple(dims.into_iter().map(integer))
}

pub extern "C" fn dtype_code(_: &Object, array: &Object) -> Option<Owned> {
    let mut code = 0;
    call!(array, |library, handle| (library.MXNDArrayGetDType)(handle, &mut code));
    integer(code)
}

pub extern "C" fn storage_code(_: &Object, array: &Object) -> Option<Owned> {
    let mut code = 0;
    call!(array, |library, handle| (library.MXNDArrayGetStorageType)(handle, &mut code));
    integer(code)
}

/// The code of the device's kind, and its number.
pub extern "C" fn device(_: &Object, array: &Object) -> Option<Owned> {
    let (mut kind, mut id) = (0, 0);
    call!(array, |library, handle| (library.MXNDArrayGetContext)(handle, &mut kind, &mut id));
    tuple([kind, id].into_iter().map(integer))
}

pub extern "C" fn gradient_state(_: &Object, array: &Object) -> Option<Owned> {
    let mut state = 0;
    call!(array, |library, handle| (library.MXNDArrayGetGradState)(handle, &mut state));
    integer(state)
}

pub extern "C" fn set_gradient_state(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, state] = arguments.unpack()?;
    let state = state.to_integer()?;
    call!(array, |library, handle| (library.MXNDArraySetGradState)(handle, state));
    Some(none().own())
}

pub extern "C" fn wait_to_read(_: &Object, array: &Object) -> Option<Owned> {
    call!(array, |library, handle| without_gil(|| (library.MXNDArrayWaitToRead)(handle)));
    Some(none().own())
}

type Transfer = unsafe extern "C" fn(Handle, *mut c_void, usize) -> c_int;

/// Takes the array, a contiguous NumPy array of its type, and the size of that.
fn transfer(
    arguments: &Object,
    is_written: bool,
    choose: fn(&Library) -> Transfer,
) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, values, size] = arguments.unpack()?;
    let (start, size) = (values.buffer(is_written)?, size.to_integer()?);
    call!(array, |library, handle| without_gil(|| choose(library)(handle, start, size)));
    Some(none().own())
}

pub extern "C" fn copy_out(_: &Object, arguments: &Object) -> Option<Owned> {
    transfer(arguments, true, |library| library.MXNDArraySyncCopyToCPU)
}

pub extern "C" fn copy_in(_: &Object, arguments: &Object) -> Option<Owned> {
    transfer(arguments, false, |library| library.MXNDArraySyncCopyFromCPU)
}

/// An instance of `class` for the handle that `make` derives from the array's.
fn view(
    array: &Object,
    class: &Object,
    make: impl FnOnce(&Library, Handle, &mut Handle) -> c_int,
) -> Option<Owned> {
    let (host, mut made) = (host()?, null_mut());
    let array = Array::require(array, host)?;
    let handle = array.handle();
    host.check(without_gil(|| make(&host.library, handle, &mut made)))?;
    instantiate(class, made, array.is_writable(), host)
}

/// The same array, as an instance of the class that is given after it.
pub extern "C" fn alias(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, class] = arguments.unpack()?;
    // SAFETY: the library checks the handle.
    view(array, class, |library, handle, made| unsafe {
        (library.MXShallowCopyNDArray)(handle, made)
    })
}

pub extern "C" fn row(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, index] = arguments.unpack()?;
    let index = index.to_integer()?;
    // SAFETY: the library checks the handle and the index.
    view(array, array.class(), |library, handle, made| unsafe {
        (library.MXNDArrayAt64)(handle, index, made)
    })
}

pub extern "C" fn rows(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, begin, end] = arguments.unpack()?;
    let (begin, end) = (begin.to_integer()?, end.to_integer()?);
    // SAFETY: the library checks the handle and the range.
    view(array, array.class(), |library, handle, made| unsafe {
        (library.MXNDArraySlice64)(handle, begin, end, made)
    })
}

pub extern "C" fn reshape(_: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [array, dims] = arguments.unpack()?;
    let dims: SmallVec<[i64; 6]> = dims.to_integers()?;
    // SAFETY: the library checks the handle, and the list is as long as we say.
    view(array, array.class(), |library, handle, made| unsafe {
        (library.MXNDArrayReshape64)(handle, dims.len() as c_int, dims.as_ptr(), false, made)
    })
}

pub extern "C" fn is_recording(_: &Object, _: &Object) -> Option<Owned> {
    let (host, mut is_on) = (host()?, false);
    // SAFETY: it only writes the flag.
    host.check(unsafe { (host.library.MXAutogradIsRecording)(&mut is_on) })?;
    Some(boolean(is_on).own())
}
