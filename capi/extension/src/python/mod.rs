//! Python's objects, over its stable C API.
//!
//! All of this crate runs with the GIL, but for the closure given to [`without_gil`]. Unless a
//! function says otherwise, `None` means that an exception has been raised.

mod classes;
mod errors;
mod gil;

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub use classes::{base_class, free};
pub use errors::{apart_from_error, forget_error, has_error, print_error, raise, take_error};
pub use gil::{with_gil, without_gil};
use pyo3_ffi as ffi;

#[cfg_attr(windows, link(name = "python3", kind = "raw-dylib"))]
unsafe extern "C-unwind" {
    // Before 3.14, a daemon thread that runs Python code at exit is ended by unwinding.
    fn PyObject_Call(
        callable: &Object,
        arguments: &Object,
        keywords: Option<&Object>,
    ) -> Option<Owned>;
}

#[cfg_attr(windows, link(name = "python3", kind = "raw-dylib"))]
unsafe extern "C" {
    // Their successors are in the stable ABI only from 3.11.
    fn PyObject_AsReadBuffer(object: &Object, start: &mut *mut c_void, size: &mut isize) -> c_int;
    fn PyObject_AsWriteBuffer(object: &Object, start: &mut *mut c_void, size: &mut isize) -> c_int;
}

/// A reference to one is a borrowed `PyObject *`.
#[repr(transparent)]
pub struct Object(UnsafeCell<ffi::PyObject>);

/// A `PyObject *` with a reference of its own.
#[repr(transparent)]
pub struct Owned(NonNull<Object>);

/// An interned string, made at its first use.
macro_rules! name {
    ($text:literal) => {{
        static NAME: std::sync::atomic::AtomicPtr<$crate::python::Object> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        $crate::python::interned(&NAME, $text)
    }};
}
pub(crate) use name;

pub fn interned(kept: &AtomicPtr<Object>, text: &CStr) -> Option<&'static Object> {
    // SAFETY: it takes a C string, and the reference is never given up.
    unsafe {
        if kept.load(Relaxed).is_null() {
            kept.store(ffi::PyUnicode_InternFromString(text.as_ptr()).cast(), Relaxed);
        }
        kept.load(Relaxed).as_ref()
    }
}

impl Deref for Owned {
    type Target = Object;

    fn deref(&self) -> &Object {
        // SAFETY: its own reference keeps the object alive.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: it has a reference to give up.
        unsafe { ffi::Py_DECREF(self.raw()) }
    }
}

impl Owned {
    /// # Safety
    /// `new` must be null or a new reference.
    pub unsafe fn take(new: *mut ffi::PyObject) -> Option<Self> {
        NonNull::new(new.cast()).map(Self)
    }

    pub fn into_raw(self) -> *mut ffi::PyObject {
        std::mem::ManuallyDrop::new(self).raw()
    }
}

/// Calls a function of the C API that returns a new reference.
macro_rules! new {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the arguments are live objects or plain values, and Python checks their types.
        unsafe { Owned::take(ffi::$function($($argument),*)) }
    };
}

impl Object {
    pub fn raw(&self) -> *mut ffi::PyObject {
        self.0.get()
    }

    pub fn own(&self) -> Owned {
        // SAFETY: the object is alive.
        unsafe { ffi::Py_INCREF(self.raw()) };
        Owned(self.into())
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn class(&self) -> &Self {
        // SAFETY: an object keeps its class alive.
        unsafe { &*ffi::Py_TYPE(self.raw()).cast() }
    }

    /// Whether its class is that very one.
    pub fn is_exactly(&self, class: *mut ffi::PyTypeObject) -> bool {
        self.class().raw() == class.cast()
    }

    pub fn is_instance(&self, class: &Self) -> bool {
        // SAFETY: it only compares the second address with those of the bases.
        self.class().is(class)
            || unsafe { ffi::PyType_IsSubtype(self.class().raw().cast(), class.raw().cast()) != 0 }
    }

    pub fn attribute(&self, name: &Self) -> Option<Owned> {
        new!(PyObject_GetAttr(self.raw(), name.raw()))
    }

    pub fn call_with(&self, arguments: &Self, keywords: Option<&Self>) -> Option<Owned> {
        struct Hang;
        impl Drop for Hang {
            fn drop(&mut self) {
                loop {
                    std::thread::park();
                }
            }
        }
        // Unwinding any further would abort the process.
        let hang = Hang;
        // SAFETY: every caller passes a tuple, and a dictionary if any.
        let result = unsafe { PyObject_Call(self, arguments, keywords) };
        std::mem::forget(hang);
        result
    }

    pub fn call(&self, arguments: &[&Self]) -> Option<Owned> {
        self.call_with(&*tuple(arguments.iter().map(|argument| Some(argument.own())))?, None)
    }

    pub fn call_method(&self, name: &Self, arguments: &[&Self]) -> Option<Owned> {
        self.attribute(name)?.call(arguments)
    }

    pub fn is_true(&self) -> Option<bool> {
        // SAFETY: the object is alive.
        let answer = unsafe { ffi::PyObject_IsTrue(self.raw()) };
        (answer >= 0).then_some(answer > 0)
    }

    pub fn to_integer<T: TryFrom<i64>>(&self) -> Option<T> {
        // SAFETY: Python checks the type, and its exceptions live for good.
        unsafe {
            // Python 3.9 would otherwise take a float.
            let exact = Owned::take(ffi::PyNumber_Index(self.raw()))?;
            let number = ffi::PyLong_AsLongLong(exact.raw());
            if number == -1 && has_error() {
                return None;
            }
            let narrow = T::try_from(number).ok();
            narrow.or_else(|| raise(ffi::PyExc_OverflowError, c"the integer is out of range"))
        }
    }

    pub fn to_address(&self) -> Option<*mut c_void> {
        // SAFETY: Python checks the type.
        let address = unsafe { ffi::PyLong_AsVoidPtr(self.raw()) };
        (!has_error()).then_some(address)
    }

    /// Shows `read` the UTF-8 of a string.
    pub fn with_text<R>(&self, read: impl FnOnce(&CStr) -> R) -> Option<R> {
        let bytes = new!(PyUnicode_AsUTF8String(self.raw()))?;
        // SAFETY: the contents of a `bytes` end with a zero.
        Some(read(unsafe { CStr::from_ptr(ffi::PyBytes_AsString(bytes.raw())) }))
    }

    /// The items of any iterable.
    pub fn to_tuple(&self) -> Option<Tuple> {
        new!(PySequence_Tuple(self.raw())).map(Tuple)
    }

    pub fn to_integers<T: TryFrom<i64>, C: FromIterator<T>>(&self) -> Option<C> {
        self.to_tuple()?.items().map(Self::to_integer).collect()
    }

    /// A dictionary's value. `None` only means that there is none: nothing is raised.
    pub fn lookup(&self, key: &Self) -> Option<&Self> {
        // SAFETY: Python checks the type, and the dictionary keeps the value alive.
        let value =
            unsafe { ffi::PyDict_GetItemWithError(self.raw(), key.raw()).cast::<Self>().as_ref() };
        value.or_else(forget_error)
    }

    /// The keys and values of a dictionary that nothing changes meanwhile.
    pub fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        let (mut position, mut key, mut value) = (0, null_mut(), null_mut());
        // SAFETY: Python checks the type, and the dictionary keeps both alive.
        std::iter::from_fn(move || unsafe {
            (ffi::PyDict_Next(self.raw(), &raw mut position, &raw mut key, &raw mut value) != 0)
                .then(|| (&*key.cast(), &*value.cast()))
        })
    }

    /// Where the contiguous memory of an object starts.
    pub fn buffer(&self, is_written: bool) -> Option<*mut c_void> {
        let (mut start, mut size) = (null_mut(), 0);
        let open = if is_written { PyObject_AsWriteBuffer } else { PyObject_AsReadBuffer };
        // SAFETY: Python checks the type.
        (unsafe { open(self, &mut start, &mut size) } == 0).then_some(start)
    }
}

pub struct Tuple(Owned);

impl Tuple {
    pub fn items(&self) -> impl ExactSizeIterator<Item = &Object> {
        // SAFETY: it is a tuple, which keeps its items alive.
        unsafe {
            let positions = 0..ffi::PyTuple_Size(self.0.raw());
            positions.map(|position| &*ffi::PyTuple_GetItem(self.0.raw(), position).cast())
        }
    }

    pub fn unpack<const N: usize>(&self) -> Option<[&Object; N]> {
        let mut items = self.items();
        if items.len() != N {
            // SAFETY: Python's exceptions live for good.
            return raise(unsafe { ffi::PyExc_TypeError }, c"wrong number of items");
        }
        Some(std::array::from_fn(|_| items.next().unwrap_or(none())))
    }
}

pub fn none() -> &'static Object {
    // SAFETY: it lives for good.
    unsafe { &*ffi::Py_None().cast() }
}

pub fn boolean(value: bool) -> &'static Object {
    // SAFETY: both live for good.
    unsafe { &*(if value { ffi::Py_True() } else { ffi::Py_False() }).cast() }
}

pub fn integer(value: impl Into<i64>) -> Option<Owned> {
    let value = value.into();
    new!(PyLong_FromLongLong(value))
}

pub fn address(value: *mut c_void) -> Option<Owned> {
    new!(PyLong_FromVoidPtr(value))
}

pub fn string(text: &CStr) -> Option<Owned> {
    new!(PyUnicode_FromString(text.as_ptr()))
}

pub fn dictionary(entries: &[(&Object, &Object)]) -> Option<Owned> {
    let made = new!(PyDict_New())?;
    // SAFETY: all three are alive.
    let put = |(key, value): &(&Object, &Object)| unsafe {
        ffi::PyDict_SetItem(made.raw(), key.raw(), value.raw()) == 0
    };
    entries.iter().all(put).then_some(made)
}

pub fn tuple(items: impl ExactSizeIterator<Item = Option<Owned>>) -> Option<Owned> {
    let made = new!(PyTuple_New(items.len() as isize))?;
    for (position, item) in (0..).zip(items) {
        // SAFETY: nobody else has the tuple yet, and it takes over the reference.
        unsafe { ffi::PyTuple_SetItem(made.raw(), position, item?.into_raw()) };
    }
    Some(made)
}

pub fn list(items: impl IntoIterator<Item = Option<Owned>>) -> Option<Owned> {
    let made = new!(PyList_New(0))?;
    for item in items {
        let item = item?;
        // SAFETY: both are alive.
        (unsafe { ffi::PyList_Append(made.raw(), item.raw()) } == 0).then_some(())?;
    }
    Some(made)
}
