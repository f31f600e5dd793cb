//! The key of shared memory is a spare handle in the lending process, which the receiver takes from
//! there. So a key serves once, while its lender lives, and no kill leaves anything behind.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{
    DUPLICATE_CLOSE_SOURCE, DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

/// A file that other processes can map, and that ends with its last handle.
pub struct SharedFile(File);

impl SharedFile {
    pub fn create() -> io::Result<Self> {
        super::memory_file(b"remx").map(Self)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// The key for [`Self::adopt`].
    pub fn lend(&self) -> io::Result<c_int> {
        // Only 32 bits of a handle count.
        Ok(self.0.try_clone()?.into_raw_handle() as c_int)
    }

    /// Takes over what `process` has lent, unless `check` refuses it.
    ///
    /// # Safety
    /// The key must come from [`Self::lend`] in that process, and not have been adopted.
    pub unsafe fn adopt<T>(
        process: c_int,
        key: c_int,
        check: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        // SAFETY: it takes numbers, and gives null or a handle that is ours alone.
        let lender = match unsafe { OpenProcess(PROCESS_DUP_HANDLE, 0, process as u32) } {
            handle if handle.is_null() => {
                let cause = io::Error::last_os_error();
                return Err(io::Error::other(format!("cannot reach process {process}: {cause}")));
            }
            // SAFETY: as above.
            handle => unsafe { OwnedHandle::from_raw_handle(handle) },
        };
        // SAFETY: the caller's promise, and the duplicate is ours alone.
        let duplicate = |options| unsafe {
            let (from, to, mut ours) = (lender.as_raw_handle(), GetCurrentProcess(), null_mut());
            match DuplicateHandle(from, key as HANDLE, to, &raw mut ours, 0, 0, options) {
                0 => Err(io::Error::last_os_error()),
                _ => Ok(File::from_raw_handle(ours)),
            }
        };
        let checked = check(&duplicate(DUPLICATE_SAME_ACCESS)?)?;
        Ok((Self(duplicate(DUPLICATE_SAME_ACCESS | DUPLICATE_CLOSE_SOURCE)?), checked))
    }
}
