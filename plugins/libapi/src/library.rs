//! A loaded library: guarded calls into it, its messages, and the memory that it hands over.

use std::ffi::{CStr, c_int};
use std::ptr::null;

use remx_sdk::{Result, error};

use crate::entry_points::{EntryPoints, Text};
use crate::exceptions::catch;

/// It is never unloaded.
pub struct Library {
    pub path: String,
    pub api: EntryPoints,
}

impl Library {
    /// Calls an entry point that returns a status. `function` is the name its author knows it by.
    ///
    /// A failure carries the messages that the library added meanwhile. It never clears its list.
    pub fn check(&self, function: &str, call: impl FnOnce() -> c_int) -> Result<()> {
        let earlier = self.message_count();
        let thrown = match catch(call) {
            Ok(0) => None,
            Ok(_) => return Ok(()),
            Err(thrown) => Some(thrown.to_string()),
        };
        let messages = (earlier..self.message_count()).filter_map(|index| self.message(index));
        let mut reason = messages.chain(thrown).collect::<Vec<_>>().join("; ");
        if reason.is_empty() {
            reason = "it gave no reason (MX_ERROR_MSG adds one)".into();
        }
        Err(error!("{function} of {} failed: {reason}", self.path))
    }

    /// Calls an entry point that can fail only by throwing.
    pub fn call<T>(&self, function: &str, call: impl FnOnce() -> T) -> Result<T> {
        catch(call).map_err(|thrown| error!("{function} of {} failed: {thrown}", self.path))
    }

    fn message_count(&self) -> c_int {
        // SAFETY: it takes nothing.
        catch(|| unsafe { (self.api.message_count)() }).unwrap_or(0)
    }

    fn message(&self, index: c_int) -> Option<String> {
        let mut message = null();
        // SAFETY: it stores a string that stays valid.
        unsafe {
            catch(|| (self.api.message)(index, &mut message)).ok()?;
            Some(text(message).trim().into())
        }
    }

    /// Copies an array and frees it.
    ///
    /// # Safety
    /// It must be null, or be the library's to give and have `count` elements.
    pub unsafe fn take<T: Copy>(&self, array: *const T, count: c_int) -> Vec<T> {
        // SAFETY: the caller's promise.
        unsafe {
            let copy = elements(array, count).to_vec();
            (self.api.free)(array.cast());
            copy
        }
    }

    /// Copies a string and frees it.
    ///
    /// # Safety
    /// It must be null, or be the library's to give.
    pub unsafe fn take_text(&self, string: Text) -> String {
        // SAFETY: the caller's promise.
        unsafe {
            let copy = text(string);
            (self.api.free)(string.cast());
            copy
        }
    }
}

/// # Safety
/// `array` must be null, or have `count` elements for as long as the result is used.
pub unsafe fn elements<'a, T>(array: *const T, count: c_int) -> &'a [T] {
    if array.is_null() || count <= 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(array, count as usize) }
}

/// # Safety
/// `string` must be null or a C string.
pub unsafe fn text(string: Text) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}
