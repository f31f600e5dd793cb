//! unix.rs describes each item.

use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use libloading::os::windows::{self, LOAD_WITH_ALTERED_SEARCH_PATH};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleFileNameW,
    GetModuleHandleExW,
};

use super::{Library, Loaded};

const LONGEST_PATH: usize = 32 << 10;
/// A younger copy may be about to be loaded by another process.
const AGE_OF_ABANDONED: Duration = Duration::from_secs(600);

pub(super) unsafe fn open(name: &Path) -> io::Result<Library> {
    // SAFETY: the caller wants this library's code to run. The flag finds the libraries beside it.
    let library = unsafe { windows::Library::load_with_flags(name, LOAD_WITH_ALTERED_SEARCH_PATH) };
    let reason = |error: libloading::Error| error.source().unwrap_or(&error).to_string();
    library.map(Library::from).map_err(|error| io::Error::other(reason(error)))
}

/// # Safety
/// It runs the library's code.
pub unsafe fn open_globally(name: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::new(name) }
}

pub(super) unsafe fn load_copy(path: &Path, contents: &[u8]) -> io::Result<Loaded> {
    let copies = std::env::temp_dir().join("remx-plugins");
    std::fs::create_dir_all(&copies)?;
    remove_abandoned(&copies);
    let folder = tempfile::tempdir_in(copies)?;
    let name = folder.path().join(path.file_name().unwrap_or_default());
    std::fs::write(&name, contents)?;
    // SAFETY: the caller wants this library's code to run.
    match unsafe { open(&name) } {
        Ok(library) => {
            drop(folder.keep());
            Ok(Loaded { library, name, copy: None })
        }
        // Nothing in a library says that it needs others beside it, as `$ORIGIN` does on Linux.
        // SAFETY: as above.
        Err(_) => unsafe { super::load(path, true) },
    }
}

/// A loaded library cannot be removed, so each process removes the copies of those that have ended.
fn remove_abandoned(copies: &Path) {
    for entry in copies.read_dir().into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|it| it.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > AGE_OF_ABANDONED) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
}

/// A file that has been loaded cannot have changed.
pub(super) fn unused_spelling(path: &Path) -> PathBuf {
    path.into()
}

/// The library then stays loaded for good.
pub fn file_of(address: *const ()) -> Option<PathBuf> {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    let (mut module, mut name) = (std::ptr::null_mut(), vec![0; LONGEST_PATH]);
    // SAFETY: the address is only compared, and the buffer has that much room.
    let length = unsafe {
        (GetModuleHandleExW(flags, address.cast(), &raw mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), LONGEST_PATH as u32))
    };
    length
        .filter(|&length| length > 0)
        .map(|length| OsString::from_wide(&name[..length as usize]).into())
}
