//! Maps a library so that its file can be built again, and then mapped again.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use remx_abi::{HEADER_SYMBOL, Result, ensure, error};

/// Tells one build of a file from the next.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    /// Of a private copy.
    Contents { hash: u64 },
    /// The dynamic linker knows a mapped file by these.
    File { device: u64, inode: u64 },
}

/// A library's file, read but not yet mapped.
pub(crate) struct Image {
    pub build: Build,
    /// None if the file itself is to be mapped.
    contents: Option<Vec<u8>>,
}

pub(crate) struct Mapping {
    pub library: Library,
    /// What the dynamic linker knows it by.
    pub name: PathBuf,
    /// A backtrace reads its symbols through this descriptor.
    pub copy: Option<File>,
}

impl Image {
    /// A user's plugin runs from a private copy, since writing over a mapped file, as `cp` does, would
    /// crash the process. Other libraries may look for files beside their own.
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "it is not a file");
        let mut file = File::open(path)?;
        let (metadata, mut contents) = (file.metadata()?, Vec::new());
        (&mut file).take(64).read_to_end(&mut contents)?;
        if !crate::plugin::is_bundled(path) && is_elf(&contents) {
            file.read_to_end(&mut contents)?;
        }
        let has = |text: &str| memchr::memmem::find(&contents, text.as_bytes()).is_some();
        let is_copied =
            has(&format!("\0{HEADER_SYMBOL}\0")) && !has("$ORIGIN") && !has("${ORIGIN}");
        check_whole(&contents, if is_copied { contents.len() as u64 } else { metadata.len() })?;
        if !is_copied {
            let build = Build::File { device: metadata.dev(), inode: metadata.ino() };
            return Ok(Self { build, contents: None });
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&contents);
        Ok(Self { build: Build::Contents { hash: hasher.finish() }, contents: Some(contents) })
    }

    /// `is_new` says that no file of this path has been mapped before.
    pub fn map(&self, path: &Path, is_new: bool) -> Result<Mapping> {
        let copy = self.contents.as_ref().map(|bytes| in_memory(path, bytes)).transpose()?;
        let name = match &copy {
            // With `self` in the name, a debugger would open its own descriptor.
            Some(copy) => {
                let folder = Path::new("/proc/self/fd").canonicalize()?;
                unused_spelling(&folder.join(copy.as_raw_fd().to_string()))
            }
            None if is_new => path.into(),
            None => unused_spelling(path),
        };
        // With lazy binding, the first call of a missing function would end the process.
        // SAFETY: the user asked for this library's code to run.
        let library = unsafe { Library::open(Some(&name), RTLD_NOW | RTLD_LOCAL) };
        let reason = |error: libloading::Error| {
            error!("{}", error.to_string().trim_start_matches(&format!("{}: ", name.display())))
        };
        Ok(Mapping { library: library.map_err(reason)?, name, copy })
    }
}

fn is_elf(start: &[u8]) -> bool {
    start.len() >= 64 && start.starts_with(b"\x7fELF\x02\x01")
}

/// The dynamic linker maps a cut-off library and then crashes on it. Linkers write the table of
/// sections last, so a file is whole if it has all of that.
fn check_whole(start: &[u8], length: u64) -> Result<()> {
    if is_elf(start) {
        let field = |offset: usize, size: usize| {
            start[offset..][..size].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let (table, entry_size, entries) = (field(0x28, 8), field(0x3a, 2), field(0x3c, 2));
        let is_whole = table.saturating_add(entry_size * entries) <= length;
        ensure!(is_whole, "it is cut short; build or copy it again");
    }
    Ok(())
}

fn in_memory(path: &Path, bytes: &[u8]) -> Result<File> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let name = CString::new(&name[..name.len().min(200)])?;
    // SAFETY: the name is a C string, and nothing else owns the new descriptor.
    let mut file = unsafe {
        let descriptor = libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC);
        ensure!(descriptor >= 0, "cannot copy it: {}", std::io::Error::last_os_error());
        File::from_raw_fd(descriptor)
    };
    file.write_all(bytes)?;
    Ok(file)
}

/// The same path in a new spelling, since for a name that it knows the dynamic linker opens no file.
fn unused_spelling(path: &Path) -> PathBuf {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    let digits = format!("{:b}", COUNT.fetch_add(1, Ordering::Relaxed));
    let mut name = OsString::from(digits.replace('0', "/").replace('1', "/."));
    name.push(path);
    name.into()
}
