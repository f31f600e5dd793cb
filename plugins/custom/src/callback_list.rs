use std::ffi::{c_int, c_void};

use remx_sdk::callbacks::{CallbackList, is_shutting_down};
use remx_sdk::{Result, ensure, error};

/// A frontend's callbacks, each with its context. The first deletes the object that they belong to.
pub struct Callbacks(Vec<(*const c_void, *mut c_void)>);

// SAFETY: MXNet calls them from any thread too, so frontends are written for that.
unsafe impl Send for Callbacks {}
// SAFETY: as above.
unsafe impl Sync for Callbacks {}

/// Every callback returns nonzero on success. The frontend prints the reason for a failure.
pub fn check(name: &str, status: c_int) -> Result<()> {
    ensure!(status != 0, "its {name} callback failed; the frontend has printed why");
    Ok(())
}

impl Callbacks {
    /// Lets the callback `name` fill in a list, and copies that.
    ///
    /// # Safety
    /// If `fill` succeeds, it must leave valid arrays of the length that it states.
    pub unsafe fn receive(
        name: &str,
        fill: impl FnOnce(*mut CallbackList) -> c_int,
    ) -> Result<Self> {
        let mut list =
            CallbackList { count: 0, callbacks: std::ptr::null(), contexts: std::ptr::null() };
        check(name, fill(&raw mut list))?;
        ensure!(
            !list.callbacks.is_null() && !list.contexts.is_null(),
            "its {name} callback gave no callbacks"
        );
        // SAFETY: the caller's promise.
        let entry =
            |index| unsafe { (*list.callbacks.offset(index), *list.contexts.offset(index)) };
        Ok(Self((0..list.count as isize).map(entry).collect()))
    }

    /// A callback and its context, if the list has it.
    ///
    /// # Safety
    /// `F` must be the function pointer type of that position.
    pub unsafe fn optional<F: Copy>(&self, position: usize) -> Option<(F, *mut c_void)> {
        let (function, context) =
            self.0.get(position).filter(|(function, _)| !function.is_null())?;
        // SAFETY: the caller's promise.
        Some((unsafe { std::mem::transmute_copy(function) }, *context))
    }

    /// # Safety
    /// As [`Callbacks::optional`].
    pub unsafe fn get<F: Copy>(&self, position: usize, name: &str) -> Result<(F, *mut c_void)> {
        // SAFETY: the caller's promise.
        unsafe { self.optional(position) }.ok_or_else(|| error!("it has no {name} callback"))
    }
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        type Delete = unsafe extern "C" fn(*mut c_void) -> c_int;
        // SAFETY: the first callback has this type, and is called once, while the frontend lives.
        unsafe {
            if let Some((delete, context)) =
                self.optional::<Delete>(0).filter(|_| !is_shutting_down())
            {
                delete(context);
            }
        }
    }
}
