use std::ffi::{CStr, OsString, c_int};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};

use super::{Library, Loaded};

unsafe fn open_with(name: &Path, scope: c_int) -> Result<Library, libloading::Error> {
    // SAFETY: the caller wants this library's code to run.
    unsafe { unix::Library::open(Some(name), RTLD_NOW | scope) }.map(Library::from)
}

pub(super) unsafe fn open(name: &Path) -> io::Result<Library> {
    let reason = |error: libloading::Error| {
        io::Error::other(error.to_string().trim_start_matches(&format!("{}: ", name.display())))
    };
    // SAFETY: the caller wants this library's code to run.
    unsafe { open_with(name, RTLD_LOCAL) }.map_err(reason)
}

/// Libraries that are loaded later see its symbols.
///
/// # Safety
/// It runs the library's code.
pub unsafe fn open_globally(name: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { open_with(name, RTLD_GLOBAL) }
}

#[cfg(target_os = "linux")]
pub(super) unsafe fn load_copy(path: &Path, contents: &[u8]) -> io::Result<Loaded> {
    use std::os::fd::AsRawFd;

    let label = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut copy = crate::memory::memory_file(label)?;
    copy.write_all(contents)?;
    // With `self` in the name, a debugger would open its own descriptor.
    let folder = Path::new("/proc/self/fd").canonicalize()?;
    let name = unused_spelling(&folder.join(copy.as_raw_fd().to_string()));
    // SAFETY: the caller wants this library's code to run.
    Ok(Loaded { library: unsafe { open(&name) }?, name, copy: Some(copy) })
}

#[cfg(not(target_os = "linux"))]
pub(super) unsafe fn load_copy(path: &Path, contents: &[u8]) -> io::Result<Loaded> {
    let mut copy = tempfile::NamedTempFile::with_suffix(path.file_name().unwrap_or_default())?;
    copy.write_all(contents)?;
    // SAFETY: the caller wants this library's code to run. The mapping outlives the name.
    Ok(Loaded { library: unsafe { open(copy.path()) }?, name: copy.path().into(), copy: None })
}

/// The same path in a new spelling, since for a name that it knows the dynamic linker opens no file.
pub(super) fn unused_spelling(path: &Path) -> PathBuf {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let digits = format!("{:b}", COUNT.fetch_add(1, Ordering::Relaxed));
    let mut name = OsString::from(digits.replace('0', "/").replace('1', "/."));
    name.push(path);
    name.into()
}

/// The library or program that an address lies in, as the dynamic linker was given it.
pub fn file_of(address: *const ()) -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and `dladdr` fills in the linker's own name of the file.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address.cast(), &raw mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    crate::file::path_of(name?.to_bytes()).ok().map(PathBuf::from)
}
