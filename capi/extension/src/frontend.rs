//! What the Python package has told the extension: the library's functions and the frontend's objects.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3_ffi as ffi;

use crate::python::{self, Object, Owned, integer, none, raise, string};

pub type Handle = *mut c_void;
type Texts = *const *const c_char;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// The functions of the `libmxnet.so` that the frontend has loaded.
        #[allow(non_snake_case)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Library {
            fn open(address_of: &Object) -> Option<Self> {
                let find = |name: &str| {
                    let name = string(CStr::from_bytes_until_nul(name.as_bytes()).ok()?)?;
                    address_of.call(&[&name])?.to_address()
                };
                Some(Self {
                    // SAFETY: the C API gives the function of this name this type.
                    $($name: unsafe {
                        std::mem::transmute::<Handle, unsafe extern "C" fn($($argument),*) -> c_int>(
                            find(concat!(stringify!($name), "\0"))?,
                        )
                    },)*
                })
            }
        }
    };
}

functions! {
    MXAutogradIsRecording(&mut bool);
    MXCustomOpRegister(*const c_char, *const c_void);
    MXImperativeInvokeEx(
        Handle, c_int, *const Handle, &mut c_int, &mut *const Handle, c_int, Texts, Texts,
        &mut *const c_int
    );
    MXInvokeCachedOpEx(
        Handle, c_int, *const Handle, &mut c_int, &mut *const Handle, &mut *const c_int
    );
    MXNDArrayAt64(Handle, i64, &mut Handle);
    MXNDArrayFree(Handle);
    MXNDArrayGetContext(Handle, &mut c_int, &mut c_int);
    MXNDArrayGetDType(Handle, &mut c_int);
    MXNDArrayGetGradState(Handle, &mut c_int);
    MXNDArrayGetShapeEx64(Handle, &mut c_int, &mut *const i64);
    MXNDArrayGetStorageType(Handle, &mut c_int);
    MXNDArrayReshape64(Handle, c_int, *const i64, bool, &mut Handle);
    MXNDArraySetGradState(Handle, c_int);
    MXNDArraySlice64(Handle, i64, i64, &mut Handle);
    MXNDArraySyncCopyFromCPU(Handle, *mut c_void, usize);
    MXNDArraySyncCopyToCPU(Handle, *mut c_void, usize);
    MXNDArrayWaitToRead(Handle);
    MXShallowCopyNDArray(Handle, &mut Handle);
}

/// What an array needs, from the start of the frontend's import.
pub struct Host {
    pub library: Library,
    pub array_base: Owned,
    /// `ctypes.c_void_p`.
    pub pointer_class: Owned,
    check_call: Owned,
}

impl Host {
    /// Raises the library's last error as the frontend does.
    pub fn check(&self, status: c_int) -> Option<()> {
        if status == 0 { Some(()) } else { self.check_call.call(&[&*integer(status)?]).map(drop) }
    }
}

/// The arrays of `mx.nd` or of `mx.np`.
pub struct Family {
    pub dense_class: Owned,
    /// The frontend's function that chooses a class by the storage.
    pub factory: Owned,
}

/// What a call needs, from the end of the frontend's import.
pub struct Frontend {
    pub host: &'static Host,
    families: [Family; 2],
    /// The default of an operator's parameters.
    pub null: Owned,
    pub dtype_names: Owned,
    /// The text of any attribute.
    pub to_text: Owned,
    /// The namespace, name and value of each function that a native call would pass by.
    bypassed: Vec<[Owned; 3]>,
}

impl Frontend {
    pub fn family(&self, is_numpy: bool) -> &Family {
        &self.families[usize::from(is_numpy)]
    }

    /// None, and no exception, before the import has ended and while a program hooks the plain path.
    pub fn if_unhooked() -> Option<&'static Self> {
        let is_intact = |[namespace, name, value]: &[Owned; 3]| {
            namespace.lookup(name).is_some_and(|present| present.is(value))
        };
        read(&FRONTEND).filter(|frontend| frontend.bypassed.iter().all(is_intact))
    }
}

static HOST: AtomicPtr<Host> = AtomicPtr::new(std::ptr::null_mut());
static FRONTEND: AtomicPtr<Frontend> = AtomicPtr::new(std::ptr::null_mut());

fn read<T>(place: &AtomicPtr<T>) -> Option<&'static T> {
    // SAFETY: what `publish` stores is never freed.
    unsafe { place.load(Ordering::Acquire).as_ref() }
}

fn publish<T>(place: &AtomicPtr<T>, value: T) -> Option<Owned> {
    place.store(Box::into_raw(Box::new(value)), Ordering::Release);
    Some(none().own())
}

fn too_early<T>() -> Option<T> {
    // SAFETY: Python's exceptions live for good.
    raise(unsafe { ffi::PyExc_RuntimeError }, c"mxnet has not been imported yet")
}

pub fn host() -> Option<&'static Host> {
    read(&HOST).or_else(too_early)
}

pub fn frontend() -> Option<&'static Frontend> {
    read(&FRONTEND).or_else(too_early)
}

pub extern "C" fn connect_library(module: &Object, arguments: &Object) -> Option<Owned> {
    let arguments = arguments.to_tuple()?;
    let [address_of, pointer_class, check_call] = arguments.unpack()?;
    let host = Host {
        library: Library::open(address_of)?,
        array_base: module.attribute(python::name!(c"Array")?)?,
        pointer_class: pointer_class.own(),
        check_call: check_call.own(),
    };
    publish(&HOST, host)
}

pub extern "C" fn connect_frontend(_: &Object, arguments: &Object) -> Option<Owned> {
    fn owned<const N: usize>(items: &Object) -> Option<[Owned; N]> {
        Some(items.to_tuple()?.unpack()?.map(Object::own))
    }
    let family = |items| owned(items).map(|[dense_class, factory]| Family { dense_class, factory });
    let [classic, numpy, null, dtype_names, to_text, bypassed] = owned(arguments)?;
    let families = [family(&classic)?, family(&numpy)?];
    let bypassed = bypassed.to_tuple()?.items().map(owned).collect::<Option<_>>()?;
    publish(&FRONTEND, Frontend { host: host()?, families, null, dtype_names, to_text, bypassed })
}
