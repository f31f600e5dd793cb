//! Turns C++ exceptions into errors.
//!
//! Under MXNet a library may throw, as `attrs.at("missing")` does, and the user gets an error. Rust
//! cannot catch such an exception, and remx is built without a C++ compiler. So the one `try` block
//! is written in assembly, following the Itanium C++ ABI.

use std::ffi::{CStr, CString, c_char, c_void};

use remx_sdk::{Error, Result, error};

#[link(name = "stdc++")]
unsafe extern "C-unwind" {
    fn __cxa_begin_catch(exception: *mut c_void) -> *const StdException;
    fn __cxa_end_catch();
    #[link_name = "_ZSt21__throw_runtime_errorPKc"]
    fn throw_runtime_error(message: *const c_char) -> !;
}

#[repr(C)]
struct StdException {
    methods: &'static Methods,
}

#[repr(C)]
struct Methods {
    destructors: [usize; 2],
    what: unsafe extern "C" fn(*const StdException) -> *const c_char,
}

#[repr(C)]
struct Caught {
    /// Null if nothing was thrown.
    exception: *mut c_void,
    /// Which `catch` clause took it.
    clause: i32,
}

const STD_EXCEPTION_CLAUSE: i32 = 1;

type Body = unsafe extern "C-unwind" fn(*mut c_void);

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
unsafe extern "C-unwind" {
    /// `try { body(data); } catch (std::exception&) {} catch (...) {}`, up to the start of a clause.
    fn remx_libapi_try(data: *mut c_void, body: Body) -> Caught;
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
std::arch::global_asm!(include_str!("try_x86_64.s"), options(att_syntax));

/// Elsewhere nothing is caught, and an exception ends the process.
#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
unsafe fn remx_libapi_try(data: *mut c_void, body: Body) -> Caught {
    // SAFETY: the caller pairs `body` with its `data`.
    unsafe { body(data) };
    Caught { exception: std::ptr::null_mut(), clause: 0 }
}

/// Runs a call into C++. `call` must not panic: that would end the process.
pub fn catch<T>(call: impl FnOnce() -> T) -> Result<T> {
    unsafe extern "C-unwind" fn body(data: *mut c_void) {
        // SAFETY: `data` is the address of `run` below.
        unsafe { (*data.cast::<&mut dyn FnMut()>())() }
    }

    let (mut call, mut result) = (Some(call), None);
    let mut run: &mut dyn FnMut() = &mut || result = call.take().map(|call| call());
    // SAFETY: `body` expects this `data`.
    let caught = unsafe { remx_libapi_try((&raw mut run).cast(), body) };
    // SAFETY: there is no result only if something was thrown.
    result.ok_or_else(|| unsafe { handle(caught) })
}

/// # Safety
/// `caught` must hold an exception that has not been handled.
unsafe fn handle(caught: Caught) -> Error {
    // SAFETY: the object lives until the catch ends, and the clause tells its type.
    unsafe {
        let object = __cxa_begin_catch(caught.exception);
        let error = if caught.clause == STD_EXCEPTION_CLAUSE {
            let what = CStr::from_ptr(((*object).methods.what)(object));
            error!("it threw an exception: {}", what.to_string_lossy())
        } else {
            error!("it threw something that is no std::exception")
        };
        __cxa_end_catch();
        error
    }
}

/// Fails a callback that has no status to return, by throwing through the library to [`catch`].
pub fn throw(error: Error) -> ! {
    let message = CString::new(error.message()).unwrap_or_default();
    // SAFETY: the exception copies the text.
    unsafe { throw_runtime_error(message.as_ptr()) }
}

#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_throw_becomes_an_error_and_calls_go_on() {
        for _ in 0..2 {
            let thrown: Result<()> = catch(|| throw(error!("out of luck")));
            assert_eq!(thrown.unwrap_err().message(), "it threw an exception: out of luck");
            assert_eq!(catch(|| 7), Ok(7));
        }
    }
}
