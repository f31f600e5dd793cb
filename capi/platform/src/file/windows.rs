//! unix.rs and linux.rs describe each item.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{self, MetadataExt, OpenOptionsExt};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;

use winapi_util::file::information;
use windows_sys::Win32::Foundation::ERROR_NOT_SUPPORTED;
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, OWNER_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_ARCHIVE, FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_TEMPORARY,
    FILE_FLAG_OPEN_REPARSE_POINT,
};

use super::Identity;

pub const REPLACES_OPEN_FILES: bool = false;

/// A security descriptor has at most two lists of 64 KiB, and we ask for one.
const MAX_SECURITY_BYTES: usize = 68 << 10;

/// Unix's trait, but these also move the file's own position.
pub trait FileExt {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        fs::FileExt::seek_read(self, bytes, offset)
    }

    fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        io::Read::read_exact(&mut At(self, offset), bytes)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        io::Write::write_all(&mut At(self, offset), bytes)
    }
}

struct At<'a>(&'a File, u64);

impl io::Read for At<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(bytes, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl io::Write for At<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        fs::FileExt::seek_write(self.0, bytes, self.1).inspect(|&count| self.1 += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The frontends encode paths as UTF-8.
pub fn path_of(bytes: &[u8]) -> io::Result<&Path> {
    let refusal = |_| io::Error::other(format!("the path {} is not UTF-8", bytes.escape_ascii()));
    str::from_utf8(bytes).map(Path::new).map_err(refusal)
}

pub fn stdin_path() -> io::Result<&'static Path> {
    Err(io::Error::new(ErrorKind::Unsupported, "on Windows remx cannot read stdin; name a file"))
}

pub fn stdout() -> io::Result<File> {
    Ok(io::stdout().as_handle().try_clone_to_owned()?.into())
}

pub fn is_pipe(_metadata: &Metadata) -> bool {
    false
}

pub fn identity(file: &File) -> io::Result<Identity> {
    information(file).map(|facts| [facts.volume_serial_number(), facts.file_index()])
}

pub fn identity_at(path: &Path) -> io::Result<Identity> {
    identity(&File::options().read(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)?)
}

pub fn open_untrusted(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

pub fn require_writable(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path).map(drop)
}

pub fn lock_domain() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}

/// Most programs that hold a file open forbid renaming over it, and so need no search.
pub fn is_shared(path: &Path) -> bool {
    File::open(path).and_then(information).is_ok_and(|facts| facts.number_of_links() > 1)
}

/// It copies nothing, and fails unless the new file already has the same owner, access list and
/// flags. Those that are inherited from the folder, as most are, pass.
pub fn copy_attributes(former: &File, new: &File) -> io::Result<()> {
    let incidental = FILE_ATTRIBUTE_ARCHIVE | FILE_ATTRIBUTE_NORMAL | FILE_ATTRIBUTE_TEMPORARY;
    let attributes = |file: &File| -> io::Result<_> {
        Ok((file.metadata()?.file_attributes() & !incidental, security(file)?))
    };
    match attributes(former)? == attributes(new)? {
        true => Ok(()),
        false => Err(io::Error::other("it has permissions or attributes of its own")),
    }
}

/// Empty on a file system without permissions.
fn security(file: &File) -> io::Result<Vec<u32>> {
    let (mut words, mut needed) = (vec![0; MAX_SECURITY_BYTES / 4], 0);
    let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    let (start, room) = (words.as_mut_ptr().cast(), MAX_SECURITY_BYTES as u32);
    // SAFETY: the file is open, and the buffer has that much room.
    if unsafe { GetKernelObjectSecurity(file.as_raw_handle(), parts, start, room, &raw mut needed) }
        != 0
    {
        return Ok(words);
    }
    let error = io::Error::last_os_error();
    if error.raw_os_error() == Some(ERROR_NOT_SUPPORTED as i32) {
        Ok(Vec::new())
    } else {
        Err(error)
    }
}
