//! Memory that other processes can map. It has no name, so it ends with its last user.

use std::ffi::c_int;
use std::fs::File;
use std::io;

use remx_abi::{Result, error};
use remx_platform::file::{Identity, identity};
use remx_platform::memory::{Mapping, SharedFile};

use crate::base::fork;

pub(crate) struct Segment {
    pub(super) mapping: Mapping,
    /// None only while it is dropped.
    file: Option<SharedFile>,
    pub(crate) id: Identity,
    pub(crate) is_adopted: bool,
}

/// Nothing can be mapped for no bytes, so an empty array has one.
fn map(file: &File, bytes: usize) -> io::Result<(Mapping, Identity)> {
    match file.metadata()?.len() {
        length if length < bytes.max(1) as u64 => {
            Err(io::Error::other(format!("it has {length} bytes, not {bytes}")))
        }
        _ => Ok((Mapping::shared(file, bytes.max(1))?, identity(file)?)),
    }
}

impl Segment {
    pub fn create(bytes: usize) -> Result<Self> {
        let _running = fork::hold_off();
        let create = || -> io::Result<Self> {
            let file = SharedFile::create()?;
            file.file().set_len(bytes.max(1) as u64)?;
            let (mapping, id) = map(file.file(), bytes)?;
            Ok(Self { mapping, file: Some(file), id, is_adopted: false })
        };
        create().map_err(|cause| error!("cannot allocate {bytes} bytes of shared memory: {cause}"))
    }

    /// # Safety
    /// As for [`SharedFile::adopt`].
    pub unsafe fn adopt(process: c_int, key: c_int, bytes: usize) -> Result<Self> {
        let _running = fork::hold_off();
        // SAFETY: the caller's promise.
        let (file, (mapping, id)) =
            unsafe { SharedFile::adopt(process, key, |file| map(file, bytes)) }
                .map_err(|cause| error!("cannot use the shared memory {key}: {cause}"))?;
        Ok(Self { mapping, file: Some(file), id, is_adopted: true })
    }

    /// The key by which another process adopts it.
    pub fn lend(&self) -> Result<c_int> {
        Ok(self.file.as_ref().expect("it is alive").lend()?)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        let _running = fork::hold_off();
        self.file = None;
    }
}
