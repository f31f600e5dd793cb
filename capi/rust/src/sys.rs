//! The C functions that the crate calls, and owners of their handles.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use libloading::Library;

use crate::library::api;
use crate::{Error, Result};

pub type Raw = *mut c_void;
type Text = *const c_char;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            last_error: unsafe extern "C" fn() -> Text,
            $(pub $name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Api {
            /// # Safety
            /// The library must stay loaded. Its functions have these types if it has them all.
            pub unsafe fn find(library: &Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the caller's promise.
                unsafe {
                    let last_error = *library.get(b"MXGetLastError")?;
                    Ok(Self { last_error, $($name: *library.get(stringify!($name).as_bytes())?,)* })
                }
            }
        }
    };
}

functions! {
    MXAutogradBackward(u32, *const Raw, *const Raw, c_int);
    MXAutogradMarkVariables(u32, *const Raw, *const u32, *const Raw);
    MXAutogradSetIsRecording(c_int, *mut c_int);
    MXAutogradSetIsTraining(c_int, *mut c_int);
    MXCreateCachedOp(Raw, *mut Raw);
    MXFreeCachedOp(Raw);
    MXImperativeInvoke(Raw, c_int, *const Raw, *mut c_int, *mut *const Raw, c_int, *const Text, *const Text);
    MXInvokeCachedOp(Raw, c_int, *const Raw, *mut c_int, *mut *const Raw);
    MXLoadLib(Text, u32);
    MXNDArrayCreateEx64(*const i64, c_int, c_int, c_int, c_int, c_int, *mut Raw);
    MXNDArrayDetach(Raw, *mut Raw);
    MXNDArrayFree(Raw);
    MXNDArrayGetDType(Raw, *mut c_int);
    MXNDArrayGetShapeEx64(Raw, *mut c_int, *mut *const i64);
    MXNDArrayGetStorageType(Raw, *mut c_int);
    MXNDArrayLoad(Text, *mut u32, *mut *const Raw, *mut u32, *mut *const Text);
    MXNDArraySave(Text, u32, *const Raw, *const Text);
    MXNDArraySyncCopyFromCPU(Raw, *const c_void, usize);
    MXNDArraySyncCopyToCPU(Raw, *mut c_void, usize);
    MXNDArrayWaitToRead(Raw);
    MXRandomSeed(c_int);
    MXSetIsNumpyShape(c_int, *mut c_int);
    MXSymbolCreateFromJSON(Text, *mut Raw);
    MXSymbolFree(Raw);
    MXSymbolListOutputs(Raw, *mut u32, *mut *const Text);
    NNGetOpHandle(Text, *mut Raw);
    NNSymbolListInputNames(Raw, c_int, *mut u32, *mut *const Text);
    RemxLoadLinkedPlugin(*const c_void);
}

impl Api {
    pub fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the message is this thread's, and lasts until its next call.
        let message = unsafe { CStr::from_ptr((self.last_error)()) }.to_string_lossy();
        // It starts with the name of a Python exception.
        Err(Error(message.split_once(": ").map_or(&*message, |(_, rest)| rest).into()))
    }
}

/// Calls a C function, and so needs `unsafe`.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::library::api().and_then(|api| api.check((api.$name)($($argument),*)))
    };
}
pub(crate) use call;

/// An array, a symbol or a cached operator.
pub struct Handle {
    pub raw: Raw,
    free: unsafe extern "C" fn(Raw) -> c_int,
}

// SAFETY: the library locks what a handle stands for, and takes any handle on any thread.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// If `make` succeeds it must have given a new handle of the kind that `free` takes.
    pub unsafe fn new(
        free: fn(&Api) -> unsafe extern "C" fn(Raw) -> c_int,
        make: impl FnOnce(&mut Raw) -> Result<()>,
    ) -> Result<Self> {
        let (free, mut raw) = (free(api()?), null_mut());
        make(&mut raw).map(|()| Self { raw, free })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it owns the handle, and the library is never unloaded.
        unsafe { (self.free)(self.raw) };
    }
}

pub fn c_string(text: impl AsRef<std::ffi::OsStr>) -> Result<CString> {
    let text = text.as_ref();
    CString::new(text.as_encoded_bytes()).map_err(|_| Error(format!("{text:?} has a zero byte")))
}

pub fn pointers(texts: &[CString]) -> Vec<Text> {
    texts.iter().map(|text| text.as_ptr()).collect()
}

/// # Safety
/// Unless `count` is 0, the list must have that many items.
pub unsafe fn read_list<T: Copy>(list: *const T, count: usize) -> Vec<T> {
    // SAFETY: the caller's promise.
    (0..count).map(|index| unsafe { *list.add(index) }).collect()
}

/// # Safety
/// As [`read_list`], and each item must be a C string.
pub unsafe fn read_texts(list: *const Text, count: u32) -> Vec<String> {
    // SAFETY: the caller's promise.
    unsafe {
        let texts = read_list(list, count as usize).into_iter();
        texts.map(|text| CStr::from_ptr(text).to_string_lossy().into()).collect()
    }
}
