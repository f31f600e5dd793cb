//! The exception that is on its way.

use std::ffi::CStr;
use std::ptr::null_mut;

use pyo3_ffi as ffi;

use super::{Object, Owned};

pub fn raise<T>(class: *mut ffi::PyObject, message: &CStr) -> Option<T> {
    // SAFETY: every caller passes one of Python's exceptions.
    unsafe { ffi::PyErr_SetString(class, message.as_ptr()) };
    None
}

pub fn has_error() -> bool {
    // SAFETY: it needs only the GIL.
    !unsafe { ffi::PyErr_Occurred() }.is_null()
}

pub fn forget_error<T>() -> Option<T> {
    // SAFETY: it needs only the GIL.
    unsafe { ffi::PyErr_Clear() };
    None
}

/// The class, value and traceback of the exception that has been raised, which it clears.
pub fn take_error() -> [Option<Owned>; 3] {
    let [mut class, mut value, mut traceback] = [null_mut(); 3];
    // SAFETY: each is left null or a new reference.
    unsafe {
        ffi::PyErr_Fetch(&raw mut class, &raw mut value, &raw mut traceback);
        ffi::PyErr_NormalizeException(&raw mut class, &raw mut value, &raw mut traceback);
        [class, value, traceback].map(|part| Owned::take(part))
    }
}

/// Runs `work`, which may call Python, although an exception may be on its way.
pub fn apart_from_error<R>(work: impl FnOnce() -> R) -> R {
    let [mut class, mut value, mut traceback] = [null_mut(); 3];
    // SAFETY: the references that the first call gives go back to the second.
    unsafe {
        ffi::PyErr_Fetch(&raw mut class, &raw mut value, &raw mut traceback);
        let result = work();
        ffi::PyErr_Restore(class, value, traceback);
        result
    }
}

/// Prints the exception that has been raised, where there is no caller to give it to.
pub fn print_error(source: &Object) {
    // SAFETY: the object is alive.
    unsafe { ffi::PyErr_WriteUnraisable(source.raw()) }
}
