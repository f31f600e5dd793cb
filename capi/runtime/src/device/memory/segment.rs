//! Memory that other processes can map. It has no name, so it ends with its last descriptor.

use std::collections::BTreeSet;
use std::fs::{File, Metadata};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use parking_lot::Mutex;
use remx_abi::{Result, ensure, error};

use super::pages::Pages;
use crate::base::fork;

/// The descriptors that segments own. One of them that comes back must not get a second owner.
static OWNED: Mutex<BTreeSet<RawFd>> = Mutex::new(BTreeSet::new());

fn with_owned<R>(action: impl FnOnce(&mut BTreeSet<RawFd>) -> R) -> R {
    let _running = fork::hold_off();
    action(&mut OWNED.lock())
}

pub(crate) struct Segment {
    pub(super) pages: Pages,
    file: File,
    /// The file's device and inode.
    pub(crate) id: [u64; 2],
    pub(crate) is_adopted: bool,
}

/// Nothing can be mapped for no bytes, so an empty array has one.
fn map(file: &File, bytes: usize) -> io::Result<Pages> {
    Pages::map_file(bytes.max(1), libc::MAP_SHARED, file.as_raw_fd())
        .ok_or_else(io::Error::last_os_error)
}

impl Segment {
    fn new(pages: Pages, file: File, status: &Metadata, is_adopted: bool) -> Self {
        with_owned(|owned| owned.insert(file.as_raw_fd()));
        Self { pages, file, id: [status.dev(), status.ino()], is_adopted }
    }

    pub fn create(bytes: usize) -> Result<Self> {
        let create = || {
            // SAFETY: the name is a C string, and the new descriptor is ours alone.
            let file = match unsafe { libc::memfd_create(c"remx".as_ptr(), libc::MFD_CLOEXEC) } {
                -1 => return Err(io::Error::last_os_error()),
                // SAFETY: as above.
                descriptor => unsafe { File::from_raw_fd(descriptor) },
            };
            file.set_len(bytes.max(1) as u64)?;
            let status = file.metadata()?;
            Ok(Self::new(map(&file, bytes)?, file, &status, false))
        };
        create().map_err(|cause| error!("cannot allocate {bytes} bytes of shared memory: {cause}"))
    }

    /// # Safety
    /// The descriptor must be the caller's to give away, or a segment's.
    pub unsafe fn adopt(descriptor: RawFd, bytes: usize) -> Result<Self> {
        let adopt = || {
            ensure!(descriptor >= 0, "it is not a file descriptor");
            // SAFETY: the caller's promise; it is closed only once it has become ours.
            let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
            let status = file.metadata()?;
            let length = status.len();
            ensure!(length >= bytes.max(1) as u64, "it has {length} bytes, not {bytes}");
            let pages = map(&file, bytes)?;
            Ok(match with_owned(|owned| owned.contains(&descriptor)) {
                true => Self::new(pages, file.try_clone()?, &status, true),
                false => Self::new(pages, ManuallyDrop::into_inner(file), &status, true),
            })
        };
        adopt().map_err(|error: remx_abi::Error| {
            error.within(format_args!("cannot use the shared memory {descriptor}"))
        })
    }

    pub fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        with_owned(|owned| owned.remove(&self.descriptor()));
    }
}
