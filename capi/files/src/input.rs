//! A file that can be read many times, and from any position.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use remx_abi::{Result, ensure};
use remx_platform::file::{Temporary, is_pipe};

use crate::foreign::SIGNATURE_BYTES;

pub struct Input {
    pub path: PathBuf,
    /// In bytes, when it was found.
    pub length: u64,
    /// All that a pipe gave.
    spool: Option<Temporary>,
}

impl Input {
    /// A pipe is read to its end, into a temporary file.
    pub fn new(path: &Path) -> Result<Self> {
        let metadata = path.metadata()?;
        if !is_pipe(&metadata) {
            ensure!(metadata.is_file(), "it is not a regular file or a pipe");
            return Ok(Self { path: path.into(), length: metadata.len(), spool: None });
        }
        let spool = Temporary::new()?;
        let length = io::copy(&mut File::open(path)?, &mut spool.file())?;
        Ok(Self { path: path.into(), length, spool: Some(spool) })
    }

    /// Each result has a position of its own.
    pub fn open(&self) -> io::Result<File> {
        self.spool.as_ref().map_or_else(|| File::open(&self.path), Temporary::reopen)
    }

    /// Enough of its start to tell its format.
    pub fn signature(&self) -> io::Result<Vec<u8>> {
        self.read_up_to(SIGNATURE_BYTES as u64)
    }

    pub fn read_all(&self) -> io::Result<Vec<u8>> {
        self.read_up_to(u64::MAX)
    }

    fn read_up_to(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.length.min(limit) as usize)?;
        self.open()?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
