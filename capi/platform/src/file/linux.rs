use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    self, AtFlags, CWD, FallocateFlags, Mode, OFlags, StatxAttributes, StatxFlags, XattrFlags,
};
use rustix::io::Errno;

use super::unix::identity_in;

/// The limit for a value, and for the list of names.
const MAX_XATTR_BYTES: usize = 64 << 10;

/// Reaches the file, even if that has no name.
fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A file that ends when it is dropped. It has no name, so a kill leaves nothing.
pub struct Temporary(File);

impl Temporary {
    pub fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// The result has a position of its own.
    pub fn reopen(&self) -> io::Result<File> {
        File::open(descriptor_path(&self.0))
    }
}

/// A file that [`link`] can name later, if the folder's file system has such files.
pub fn create_unnamed(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(fs::open(folder, flags, 0o666.into()).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

/// Gives a new name to an open file, which is either unnamed or at `_path`.
pub fn link(file: &File, _path: &Path, name: &Path) -> io::Result<()> {
    Ok(fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Fails if it is certain that the file cannot grow to `length`.
pub fn reserve(file: &File, length: u64) -> io::Result<()> {
    match fs::fallocate(file, FallocateFlags::KEEP_SIZE, 0, length) {
        Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
        _ => Ok(()),
    }
}

/// The same for all processes that are sure to see each other's locks: those of one running kernel.
pub fn lock_domain() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(boot.chars().take(13).collect())
}

/// Whether a link in this folder stands for a descriptor, as `/dev/fd/3` does.
pub fn lists_descriptors(canonical_folder: &Path) -> bool {
    canonical_folder.starts_with("/proc")
}

pub fn is_mount_point(path: &Path) -> bool {
    fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Whether anything but its name leads to a file. A new file under that name would not be reached.
pub fn is_shared(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.nlink() > 1 || is_held_open(path, &metadata))
}

/// For writing, by this process or its parent. A mere reader is better off with the former file.
fn is_held_open(path: &Path, metadata: &Metadata) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let parent = format!("/proc/{}/fd", std::os::unix::process::parent_id());
    let folders = ["/proc/self/fd", &parent].into_iter().flat_map(std::fs::read_dir);
    let is_same = |other: Metadata| identity_in(&other) == identity_in(metadata);
    // A file elsewhere may be on a server that does not answer, so it is not looked at.
    folders.flatten().flatten().any(|descriptor| {
        descriptor.path().read_link().is_ok_and(|target| target.parent() == path.parent())
            && descriptor.metadata().is_ok_and(|link| link.mode() & Mode::WUSR.bits() != 0)
            && descriptor.path().metadata().is_ok_and(is_same)
    })
}

pub(super) fn copy_extended_attributes(former: &File, new: &File) -> io::Result<()> {
    // Access control lists are among these, and the new file may have inherited its folder's.
    let (wanted, inherited) = (extended(former)?, extended(new)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        fs::fremovexattr(new, &name[..])?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        fs::fsetxattr(new, &name[..], value, XattrFlags::empty())?;
    }
    // Those of `chattr`. Some only tell how a file is stored, and cannot be set.
    if let Ok(flags) = fs::ioctl_getflags(former) {
        let _ = fs::ioctl_setflags(new, flags);
    }
    Ok(())
}

fn extended(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let (mut names, mut value) = (vec![0u8; MAX_XATTR_BYTES], vec![0u8; MAX_XATTR_BYTES]);
    let length = match fs::flistxattr(file, &mut names[..]) {
        Err(Errno::NOTSUP | Errno::NOSYS) => 0,
        length => length?,
    };
    let names = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let entry = |name: &[u8]| {
        let length = fs::fgetxattr(file, name, &mut value[..])?;
        Ok((name.to_vec(), value[..length].to_vec()))
    };
    names.map(entry).collect()
}
