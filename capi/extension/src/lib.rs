//! The Python module `pyremx`: the frontend's way into `libmxnet.so` without ctypes.
//!
//! It links neither Python nor the library. The package's `fast_path` loads it, gives it the library's
//! addresses, and decides which of the frontend's functions use it.

mod array;
mod attributes;
mod custom;
mod frontend;
mod invoke;
mod methods;
mod operator;
mod python;

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};

use pyo3_ffi as ffi;

use crate::python::{Object, Owned};

/// The package may be given another build's library, so it checks this. Count up at each change.
const INTERFACE: c_int = 1;

/// Gets the module, and then one argument or the tuple of all.
type Function = extern "C" fn(&Object, &Object) -> Option<Owned>;

const FUNCTIONS: &[(&CStr, Function, c_int)] = &[
    (c"alias", methods::alias, ffi::METH_VARARGS),
    (c"connect_frontend", frontend::connect_frontend, ffi::METH_VARARGS),
    (c"connect_library", frontend::connect_library, ffi::METH_VARARGS),
    (c"copy_in", methods::copy_in, ffi::METH_VARARGS),
    (c"copy_out", methods::copy_out, ffi::METH_VARARGS),
    (c"device", methods::device, ffi::METH_O),
    (c"dtype_code", methods::dtype_code, ffi::METH_O),
    (c"gradient_state", methods::gradient_state, ffi::METH_O),
    (c"invoke_cached", invoke::invoke_cached, ffi::METH_VARARGS),
    (c"is_recording", methods::is_recording, ffi::METH_VARARGS),
    (c"register_custom", custom::register_custom, ffi::METH_VARARGS),
    (c"reshape", methods::reshape, ffi::METH_VARARGS),
    (c"row", methods::row, ffi::METH_VARARGS),
    (c"rows", methods::rows, ffi::METH_VARARGS),
    (c"set_gradient_state", methods::set_gradient_state, ffi::METH_VARARGS),
    (c"shape", methods::shape, ffi::METH_O),
    (c"storage_code", methods::storage_code, ffi::METH_O),
    (c"wait_to_read", methods::wait_to_read, ffi::METH_O),
];

#[unsafe(no_mangle)]
extern "C" fn PyInit_pyremx() -> Option<Owned> {
    let define = |&(name, function, ml_flags): &(&CStr, Function, c_int)| ffi::PyMethodDef {
        ml_name: name.as_ptr(),
        ml_meth: ffi::PyMethodDefPointer {
            // SAFETY: the references and `Owned` are object pointers, and both conventions pass two.
            PyCFunction: unsafe { std::mem::transmute::<Function, ffi::PyCFunction>(function) },
        },
        ml_flags,
        ml_doc: null(),
    };
    let functions: Vec<_> =
        FUNCTIONS.iter().map(define).chain([ffi::PyMethodDef::zeroed()]).collect();
    let definition = Box::new(ffi::PyModuleDef {
        m_base: ffi::PyModuleDef_HEAD_INIT,
        m_name: c"pyremx".as_ptr(),
        m_doc: null(),
        m_size: -1,
        m_methods: functions.leak().as_mut_ptr(),
        m_slots: null_mut(),
        m_traverse: None,
        m_clear: None,
        m_free: None,
    });
    // SAFETY: the definition lives for good.
    let module = unsafe { Owned::take(ffi::PyModule_Create(Box::leak(definition))) }?;
    let members = [
        (c"Array", array::class()?),
        (c"Operator", operator::class()?),
        (c"INTERFACE", python::integer(INTERFACE)?),
    ];
    // SAFETY: both objects are alive, and the name is a C string.
    let add = |(name, value): &(&CStr, Owned)| unsafe {
        ffi::PyObject_SetAttrString(module.raw(), name.as_ptr(), value.raw()) == 0
    };
    members.iter().all(add).then_some(module)
}
