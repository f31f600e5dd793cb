//! Classes whose instances are structs of ours.

use std::ffi::{CStr, c_int, c_void};

use pyo3_ffi as ffi;

use super::Owned;

/// A class for Python's classes to derive from.
///
/// # Safety
/// Each slot's value must have that slot's type and live for good, and the slots must take a `T`
/// whose fields are all zeros at first.
pub unsafe fn base_class<T>(
    name: &'static CStr,
    slots: &[(c_int, *const c_void)],
) -> Option<Owned> {
    let slots = slots.iter().chain(&[(0, std::ptr::null())]);
    let mut slots: Vec<_> =
        slots.map(|&(slot, value)| ffi::PyType_Slot { slot, pfunc: value.cast_mut() }).collect();
    let mut spec = ffi::PyType_Spec {
        name: name.as_ptr(),
        basicsize: size_of::<T>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the caller's promise, and the list of slots ends with a zero.
    unsafe { Owned::take(ffi::PyType_FromSpec(&raw mut spec)) }
}

/// The last step of a `tp_dealloc`.
///
/// # Safety
/// Nothing may refer to the object, whose class must come from [`base_class`].
pub unsafe fn free(object: *mut ffi::PyObject) {
    // SAFETY: the slot has this type, and an instance holds a reference to its class.
    unsafe {
        let class = ffi::Py_TYPE(object);
        let free: ffi::freefunc = std::mem::transmute(ffi::PyType_GetSlot(class, ffi::Py_tp_free));
        free(object.cast());
        ffi::Py_DECREF(class.cast());
    }
}
