//! Python's objects, over its stable C API.
//!
//! All of this crate runs with the GIL, but for the closure given to [`without_gil`]. Unless a
//! function says otherwise, `None` means that an exception has been raised.

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use pyo3_ffi as ffi;

unsafe extern "C-unwind" {
    // Before 3.14, a daemon thread that runs Python code at exit is ended by unwinding.
    fn PyObject_Call(
        callable: &Object,
        arguments: &Object,
        keywords: Option<&Object>,
    ) -> Option<Owned>;
}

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

pub fn interned(
    kept: &std::sync::atomic::AtomicPtr<Object>,
    text: &CStr,
) -> Option<&'static Object> {
    use std::sync::atomic::Ordering::Relaxed;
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

/// Lets other threads run meanwhile. `work` must use no Python object.
pub fn without_gil<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: this thread has the GIL, and takes it back.
    unsafe {
        let state = ffi::PyEval_SaveThread();
        let result = work();
        ffi::PyEval_RestoreThread(state);
        result
    }
}

/// For a callback, whose thread may not have the GIL.
pub fn with_gil<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: any thread may ask for the GIL, and it is given back.
    unsafe {
        let state = ffi::PyGILState_Ensure();
        let result = work();
        ffi::PyGILState_Release(state);
        result
    }
}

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
    new!(PyType_FromSpec(&raw mut spec))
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
