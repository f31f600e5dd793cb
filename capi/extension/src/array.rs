//! The base class of the frontend's arrays, which owns a handle.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use pyo3_ffi as ffi;

use crate::frontend::{Family, Handle, Host, host};
use crate::python::{self, Object, Owned, boolean, name, none, raise};

pub const DENSE: c_int = 0;

#[repr(C)]
pub struct Array {
    header: Object,
    /// The handle, until `shared` has it.
    own: Cell<Handle>,
    /// The attribute `handle`. Few arrays are ever asked for it, so it is made then.
    attribute: Cell<Option<Owned>>,
    /// The memory of that attribute if it is a ctypes pointer, which a program may write to.
    shared: Cell<*mut Handle>,
    is_writable: Cell<bool>,
}

impl Array {
    /// None, and no exception, for any other object.
    pub fn of<'a>(object: &'a Object, host: &Host) -> Option<&'a Self> {
        // SAFETY: an instance of the class starts with this struct.
        object.is_instance(&host.array_base).then(|| unsafe { &*object.raw().cast() })
    }

    pub fn require<'a>(object: &'a Object, host: &Host) -> Option<&'a Self> {
        // SAFETY: Python's exceptions live for good.
        Self::of(object, host).or_else(|| raise(unsafe { ffi::PyExc_TypeError }, c"not an NDArray"))
    }

    pub fn handle(&self) -> Handle {
        // SAFETY: `attribute` keeps that memory alive.
        unsafe { self.shared.get().as_ref() }.copied().unwrap_or(self.own.get())
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable.get()
    }

    /// As with a slot of a Python class, the former handle is not freed.
    fn set_handle(&self, value: Option<&Object>, host: &Host) -> Option<()> {
        let (own, shared) = match value.filter(|value| !value.is(none())) {
            None => (null_mut(), null_mut()),
            Some(value) if value.is_instance(&host.pointer_class) => {
                (null_mut(), value.buffer(true)?)
            }
            Some(number) => (number.to_address()?, null_mut()),
        };
        self.own.set(own);
        self.shared.set(shared.cast());
        self.attribute.set(value.map(Object::own));
        Some(())
    }
}

fn pointer(handle: Handle, host: &Host) -> Option<Owned> {
    host.pointer_class.call(&[&*python::address(handle)?])
}

/// An instance of `class` that takes over `handle`.
pub fn instantiate(
    class: &Object,
    handle: Handle,
    is_writable: bool,
    host: &Host,
) -> Option<Owned> {
    // SAFETY: Python checks that it is a class.
    let slot = |class: &Object, slot| unsafe { ffi::PyType_GetSlot(class.raw().cast(), slot) };
    let is_inherited = |number| slot(class, number) == slot(&host.array_base, number);
    if !(is_inherited(ffi::Py_tp_init) && is_inherited(ffi::Py_tp_new)) {
        let pointer = pointer(handle, host)?;
        let keywords =
            [(name!(c"handle")?, &*pointer), (name!(c"writable")?, boolean(is_writable))];
        let no_arguments = python::tuple([].into_iter())?;
        return class.call_with(&no_arguments, Some(&*python::dictionary(&keywords)?));
    }
    // SAFETY: only a subclass has our `tp_init`, and its new instance is all zeros.
    unsafe {
        let object = Owned::take(ffi::PyType_GenericAlloc(class.raw().cast(), 0))?;
        let array: &Array = &*object.raw().cast();
        array.own.set(handle);
        array.is_writable.set(is_writable);
        Some(object)
    }
}

impl Family {
    /// An array of the class for `storage` that takes over `handle`.
    pub fn wrap(
        &self,
        handle: Handle,
        storage: c_int,
        is_writable: bool,
        host: &Host,
    ) -> Option<Owned> {
        if storage == DENSE {
            return instantiate(&self.dense_class, handle, is_writable, host);
        }
        self.factory.call(&[
            &*pointer(handle, host)?,
            boolean(is_writable),
            &*python::integer(storage)?,
        ])
    }
}

fn status(outcome: Option<()>) -> c_int {
    outcome.map_or(-1, |()| 0)
}

extern "C" fn initialize(array: &Array, arguments: &Object, keywords: Option<&Object>) -> c_int {
    let mut names = [c"handle".as_ptr(), c"writable".as_ptr(), null::<c_char>()];
    let (mut handle, mut is_writable): (&Object, c_int) = (none(), 1);
    // SAFETY: the format is that of the two variables, and the names are only read.
    let is_parsed = unsafe {
        ffi::PyArg_ParseTupleAndKeywords(
            arguments.raw(),
            keywords.map_or(null_mut(), Object::raw),
            c"O|p:__init__".as_ptr(),
            names.as_mut_ptr().cast(),
            &raw mut handle,
            &raw mut is_writable,
        ) != 0
    };
    status(is_parsed.then(host).flatten().and_then(|host| {
        if !(handle.is(none()) || handle.is_instance(&host.pointer_class)) {
            // SAFETY: Python's exceptions live for good.
            return raise(unsafe { ffi::PyExc_AssertionError }, c"");
        }
        array.is_writable.set(is_writable != 0);
        array.set_handle(Some(handle), host)
    }))
}

/// `__del__`, so a subclass that replaces that keeps the handle alive.
extern "C" fn finalize(array: &Array) {
    let handle = array.handle();
    array.own.set(null_mut());
    array.shared.set(null_mut());
    // Freeing can run a callback.
    python::apart_from_error(|| {
        // SAFETY: the array owned the handle, and has forgotten it.
        let free = |host: &Host| host.check(unsafe { (host.library.MXNDArrayFree)(handle) });
        if host().and_then(free).is_none() {
            python::print_error(array.header.class());
        }
    });
}

unsafe extern "C" fn deallocate(array: *mut Array) {
    // SAFETY: Python calls this once, with an instance that nothing refers to.
    unsafe {
        (*array).attribute.set(None);
        python::free(array.cast());
    }
}

extern "C" fn get_handle(array: &Array, _: *mut c_void) -> Option<Owned> {
    if let Some(known) = array.attribute.take() {
        array.attribute.set(Some(known.own()));
        return Some(known);
    }
    if array.own.get().is_null() {
        // SAFETY: Python's exceptions live for good.
        return raise(unsafe { ffi::PyExc_AttributeError }, c"handle");
    }
    let (host, made) = (host()?, pointer(array.own.get(), host()?)?);
    array.set_handle(Some(&made), host).map(|()| made)
}

extern "C" fn set_handle(array: &Array, value: Option<&Object>, _: *mut c_void) -> c_int {
    status(host().and_then(|host| array.set_handle(value, host)))
}

extern "C" fn get_writable(array: &Array, _: *mut c_void) -> Option<Owned> {
    Some(boolean(array.is_writable()).own())
}

extern "C" fn set_writable(array: &Array, value: Option<&Object>, _: *mut c_void) -> c_int {
    status(value.unwrap_or(none()).is_true().map(|value| array.is_writable.set(value)))
}

pub fn class() -> Option<Owned> {
    type Get = extern "C" fn(&Array, *mut c_void) -> Option<Owned>;
    type Set = extern "C" fn(&Array, Option<&Object>, *mut c_void) -> c_int;
    let attribute = |name: &'static std::ffi::CStr, get: Get, set: Set| ffi::PyGetSetDef {
        name: name.as_ptr(),
        // SAFETY: the references and `Owned` are object pointers, and Python checks the class.
        get: Some(unsafe { std::mem::transmute::<Get, ffi::getter>(get) }),
        // SAFETY: as above.
        set: Some(unsafe { std::mem::transmute::<Set, ffi::setter>(set) }),
        ..Default::default()
    };
    let attributes = Vec::from([
        attribute(c"handle", get_handle, set_handle),
        attribute(c"writable", get_writable, set_writable),
        Default::default(),
    ]);
    let slots = [
        (ffi::Py_tp_new, ffi::PyType_GenericNew as *const c_void),
        (ffi::Py_tp_init, initialize as *const c_void),
        (ffi::Py_tp_finalize, finalize as *const c_void),
        (ffi::Py_tp_dealloc, deallocate as *const c_void),
        (ffi::Py_tp_getset, attributes.leak().as_ptr().cast()),
    ];
    // SAFETY: each has its slot's type, and zeros are an array without a handle.
    unsafe { python::base_class::<Array>(c"pyremx.Array", &slots) }
}
