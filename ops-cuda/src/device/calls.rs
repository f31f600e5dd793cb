//! Calls the very file that [`Library`] has opened.
//!
//! cudarc's functions would each look for a library of their own, so only their types are used.

use std::ffi::{CStr, c_char};

use remx_sdk::{Result, bail};

use super::libraries::Library;

/// What a function returns. A newer library may have a status that cudarc's enums lack.
pub type Status = u32;

/// The type of one of cudarc's functions that return a status.
pub trait Declaration: Sized {
    type InC: Copy;

    /// # Safety
    /// The address must be that of the function which this declares.
    unsafe fn at(self, address: usize) -> Self::InC {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&address) }
    }
}

macro_rules! declarations {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest,)* Returned> Declaration for unsafe fn($first, $($rest),*) -> Returned {
            type InC = unsafe extern "C" fn($first, $($rest),*) -> Status;
        }
        declarations!($($rest)*);
    };
}
declarations!(A B C D E F G H I J K L M N O P Q R S T);

/// Gives the function's status, or an error if it cannot be found. The caller vouches for the arguments.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($library:ident, $module:ident::$function:ident($($argument:expr),*)) => {{
        use $crate::device::{calls::{Declaration, call}, libraries::Library};
        static ADDRESS: std::sync::OnceLock<remx_sdk::Result<usize>> = std::sync::OnceLock::new();
        let declared: unsafe fn($(call!(@type $argument)),*) -> _ = cudarc::$module::sys::$function;
        match ADDRESS.get_or_init(|| Library::$library.function(stringify!($function))) {
            Ok(address) => Ok(declared.at(*address)($($argument),*)),
            Err(error) => Err(remx_sdk::Error::clone(error)),
        }
    }};
}
pub(crate) use call;

/// As [`call`], and any status but success is an error.
macro_rules! checked {
    ($library:ident, $module:ident::$function:ident($($argument:expr),*)) => {
        $crate::device::calls::call!($library, $module::$function($($argument),*)).and_then(|status| {
            $crate::device::libraries::Library::$library.check(stringify!($function), status)
        })
    };
}
pub(crate) use checked;

impl Library {
    /// The error has the status, by its number and in the library's words.
    pub fn check(self, function: &str, status: Status) -> Result<()> {
        type Returns = unsafe extern "C" fn(Status) -> *const c_char;
        type Stores = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;
        if status == 0 {
            return Ok(());
        }
        let name = [
            "cuGetErrorString",
            "nvrtcGetErrorString",
            "cublasLtGetStatusName",
            "cudnnGetErrorString",
            "ncclGetErrorString",
        ][self as usize];
        let mut text = std::ptr::null();
        // SAFETY: those are the functions' types, and each gives null or a static string.
        let text = unsafe {
            match self {
                Self::Driver => _ = self.function::<Stores>(name)?(status, &mut text),
                _ => text = self.function::<Returns>(name)?(status),
            }
            if text.is_null() { "unknown".into() } else { CStr::from_ptr(text).to_string_lossy() }
        };
        let owner = if self == Self::Driver { "the CUDA driver's " } else { "" };
        bail!("{owner}{function} failed: {text} (error {status})")
    }
}
