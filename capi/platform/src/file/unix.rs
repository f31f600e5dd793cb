use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
pub use std::os::unix::fs::FileExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};

use super::Identity;

/// Whether a file that is open can always be renamed over.
pub const REPLACES_OPEN_FILES: bool = true;

/// A path as C has it.
pub fn path_of(bytes: &[u8]) -> io::Result<&Path> {
    Ok(Path::new(OsStr::from_bytes(bytes)))
}

pub fn stdin_path() -> io::Result<&'static Path> {
    Ok(Path::new("/dev/stdin"))
}

pub fn stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

pub fn is_pipe(metadata: &Metadata) -> bool {
    metadata.file_type().is_fifo()
}

pub(super) fn identity_in(metadata: &Metadata) -> Identity {
    [metadata.dev(), metadata.ino()]
}

pub fn identity(file: &File) -> io::Result<Identity> {
    Ok(identity_in(&file.metadata()?))
}

/// A symbolic link is not followed.
pub fn identity_at(path: &Path) -> io::Result<Identity> {
    Ok(identity_in(&path.symlink_metadata()?))
}

/// Opens for reading and writing what may be anything: it follows no link, and waits for no pipe.
pub fn open_untrusted(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub fn require_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?)
}

/// Gives a new file the owner, permissions and other attributes of the one that it replaces. It
/// sets only what differs, since some file systems refuse every change.
pub fn copy_attributes(former: &File, new: &File) -> io::Result<()> {
    let (wanted, own) = (former.metadata()?, new.metadata()?);
    if (own.uid(), own.gid()) != (wanted.uid(), wanted.gid()) {
        fchown(new, Some(wanted.uid()), Some(wanted.gid()))?;
    }
    super::copy_extended_attributes(former, new)?;
    if new.metadata()?.mode() != wanted.mode() {
        new.set_permissions(wanted.permissions())?;
    }
    Ok(())
}
