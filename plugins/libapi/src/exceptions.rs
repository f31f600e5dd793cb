//! Turns C++ exceptions into errors.
//!
//! Under MXNet a library may throw, as `attrs.at("missing")` does, and the user gets an error. Rust
//! cannot catch such an exception, so the one `try` block is in exceptions.cpp.

use std::ffi::{CStr, CString, c_char, c_void};

use remx_sdk::{Error, Result, error};

unsafe extern "C-unwind" {
    fn remx_libapi_try(
        body: unsafe extern "C-unwind" fn(data: *mut c_void),
        data: *mut c_void,
        caught: unsafe extern "C" fn(outcome: *mut c_void, what: *const c_char),
        outcome: *mut c_void,
    );
    fn remx_libapi_throw(message: *const c_char) -> !;
}

/// Runs a call into C++. `call` must not panic: that would end the process.
pub fn catch<T>(call: impl FnOnce() -> T) -> Result<T> {
    unsafe extern "C-unwind" fn body(data: *mut c_void) {
        // SAFETY: `data` is the address of `run` below.
        unsafe { (*data.cast::<&mut dyn FnMut()>())() }
    }

    unsafe extern "C" fn caught(outcome: *mut c_void, what: *const c_char) {
        // SAFETY: `outcome` is the address of `text` below, and `what` is null or a C string.
        unsafe {
            let what = (!what.is_null()).then(|| CStr::from_ptr(what).to_string_lossy().into());
            *outcome.cast::<Option<String>>() = what;
        }
    }

    let (mut call, mut result, mut text) = (Some(call), None, None::<String>);
    let mut run: &mut dyn FnMut() = &mut || result = call.take().map(|call| call());
    // SAFETY: each function expects the address that follows it.
    unsafe { remx_libapi_try(body, (&raw mut run).cast(), caught, (&raw mut text).cast()) };
    result.ok_or_else(|| match text {
        Some(text) => error!("it threw an exception: {text}"),
        None => error!("it threw something that is no std::exception"),
    })
}

/// Fails a callback that has no status to return, by throwing through the library to [`catch`].
pub fn throw(error: Error) -> ! {
    let message = CString::new(error.message()).unwrap_or_default();
    // SAFETY: the exception copies the text.
    unsafe { remx_libapi_throw(message.as_ptr()) }
}

#[cfg(test)]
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
