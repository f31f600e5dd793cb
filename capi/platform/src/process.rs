//! The process and its threads.

use std::ffi::{c_int, c_void};
use std::io;

pub type Handler = unsafe extern "C" fn();

/// Windows never calls these, since it has no `fork`.
///
/// # Safety
/// `in_child` may take no lock that another thread could hold at the fork.
#[cfg_attr(windows, expect(unused_variables))]
pub unsafe fn at_fork(before: Option<Handler>, in_parent: Option<Handler>, in_child: Handler) {
    #[cfg(unix)]
    // SAFETY: the caller's promise, and no library of remx is ever unloaded.
    unsafe {
        libc::pthread_atfork(before, in_parent, Some(in_child))
    };
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: no library of remx is ever unloaded.
    unsafe { libc::atexit(handler) };
}

/// Unlike [`at_exit`], it tells the status. Only glibc has it.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn at_exit_with_status(handler: extern "C" fn(c_int, *mut c_void)) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        }
        // SAFETY: no library of remx is ever unloaded.
        let status = unsafe { on_exit(handler, std::ptr::null_mut()) };
        if status == 0 { Ok(()) } else { Err(io::ErrorKind::OutOfMemory.into()) }
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

/// The number that the system's own tools show for this thread.
pub fn thread_id() -> u64 {
    #[cfg(target_os = "linux")]
    return rustix::thread::gettid().as_raw_nonzero().get() as u64;
    #[cfg(target_os = "macos")]
    {
        let mut id = 0;
        // SAFETY: 0 means this thread, and there is room for the result.
        unsafe { libc::pthread_threadid_np(0, &raw mut id) };
        id
    }
    #[cfg(windows)]
    // SAFETY: the call has no arguments and cannot fail.
    return unsafe { windows_sys::Win32::System::Threading::GetCurrentThreadId() }.into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_has_an_id_of_its_own() {
        assert_eq!(thread_id(), thread_id());
        assert_ne!(std::thread::spawn(thread_id).join().unwrap(), thread_id());
    }
}
