//! What the C API's handles point to.

use std::ffi::c_void;

use remx_abi::{Result, ensure};

/// A type that is handed to frontends in a box.
pub trait Boxed: Sized + Send + Sync {
    /// The name of its handle in the C API.
    const KIND: &'static str;

    fn into_handle(self) -> *mut c_void {
        Box::into_raw(Box::new(Tagged { tag: tag::<Self>(), value: self })).cast()
    }

    /// Refuses a null handle, and one of another kind.
    ///
    /// # Safety
    /// A handle that is not null must come from `into_handle`, and must outlive `'a`.
    unsafe fn from_handle<'a>(handle: *mut c_void) -> Result<&'a Self> {
        ensure!(!handle.is_null(), "the {} is null", Self::KIND);
        // SAFETY: every box starts with its tag, and the tag tells its type.
        unsafe {
            ensure!(
                *handle.cast::<u64>() == tag::<Self>(),
                "the handle is not a valid {}",
                Self::KIND
            );
            Ok(&(*handle.cast::<Tagged<Self>>()).value)
        }
    }

    /// Freeing a null handle does nothing.
    ///
    /// # Safety
    /// As `from_handle`, and nothing may use the handle afterwards.
    unsafe fn free(handle: *mut c_void) -> Result<()> {
        if !handle.is_null() {
            // SAFETY: the caller's promise; `from_handle` checks the type.
            unsafe {
                Self::from_handle(handle)?;
                drop(Box::from_raw(handle.cast::<Tagged<Self>>()));
            }
        }
        Ok(())
    }
}

#[repr(C)]
struct Tagged<T> {
    tag: u64,
    value: T,
}

fn tag<T: Boxed>() -> u64 {
    const { u64::from_ne_bytes(*T::KIND.as_bytes().first_chunk().expect("a kind has eight letters")) }
}
