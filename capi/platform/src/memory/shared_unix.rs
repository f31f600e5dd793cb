//! The key of shared memory is a descriptor, which the frontend passes to the other process.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The descriptors of all shared files. One of them that comes back must not get a second owner.
fn owned() -> MutexGuard<'static, BTreeSet<c_int>> {
    static OWNED: Mutex<BTreeSet<c_int>> = Mutex::new(BTreeSet::new());
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A file without a name that other processes can map. Making or dropping one takes a lock, so the
/// process must not fork meanwhile.
pub struct SharedFile(File);

impl SharedFile {
    fn new(file: File) -> Self {
        owned().insert(file.as_raw_fd());
        Self(file)
    }

    pub fn create() -> io::Result<Self> {
        super::memory_file(b"remx").map(Self::new)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// The key for [`Self::adopt`].
    pub fn lend(&self) -> io::Result<c_int> {
        Ok(self.0.as_raw_fd())
    }

    /// Takes over what `process` has lent, unless `check` refuses it.
    ///
    /// # Safety
    /// The key must be the caller's to give away, or come from [`Self::lend`].
    pub unsafe fn adopt<T>(
        process: c_int,
        key: c_int,
        check: impl FnOnce(&File) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        if key < 0 {
            return Err(io::Error::other("it is not a file descriptor"));
        }
        // There the stock frontend sends the bare number, which means another file here.
        if cfg!(target_os = "macos") && process as u32 != std::process::id() {
            return Err(io::Error::other("on macOS, workers need the shims of `remx run`"));
        }
        // SAFETY: the caller's promise; it is closed only once it has become ours.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(key) });
        let checked = check(&file)?;
        let is_owned = owned().contains(&key);
        let file = if is_owned { file.try_clone()? } else { ManuallyDrop::into_inner(file) };
        Ok((Self::new(file), checked))
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        owned().remove(&self.0.as_raw_fd());
    }
}
