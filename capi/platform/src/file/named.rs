//! For the systems on which a file is reached only by its name. linux.rs describes each item.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

pub struct Temporary(NamedTempFile);

impl Temporary {
    pub fn new() -> io::Result<Self> {
        NamedTempFile::with_prefix("remx-").map(Self)
    }

    pub fn file(&self) -> &File {
        self.0.as_file()
    }

    pub fn reopen(&self) -> io::Result<File> {
        self.0.reopen()
    }
}

pub fn create_unnamed(_folder: &Path) -> Option<File> {
    None
}

pub fn link(_file: &File, path: &Path, name: &Path) -> io::Result<()> {
    std::fs::hard_link(path, name)
}

pub fn reserve(_file: &File, _length: u64) -> io::Result<()> {
    Ok(())
}

pub fn lists_descriptors(_canonical_folder: &Path) -> bool {
    false
}

pub fn is_mount_point(_path: &Path) -> bool {
    false
}
