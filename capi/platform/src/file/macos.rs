//! linux.rs describes each item.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn lock_domain() -> Option<String> {
    Some(rustix::system::uname().nodename().to_string_lossy().into())
}

/// The system does not tell who holds a file open.
pub fn is_shared(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.nlink() > 1)
}

pub(super) fn copy_extended_attributes(former: &File, new: &File) -> io::Result<()> {
    let (from, to, parts) =
        (former.as_raw_fd(), new.as_raw_fd(), libc::COPYFILE_ACL | libc::COPYFILE_XATTR);
    // SAFETY: both are open, and the call needs no state.
    match unsafe { libc::fcopyfile(from, to, std::ptr::null_mut(), parts) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
