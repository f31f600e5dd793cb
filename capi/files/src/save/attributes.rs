//! Gives a new file the owner, permissions and other attributes of the one that it replaces.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};

use rustix::fs::{self, XattrFlags};
use rustix::io::Errno;

/// Linux's limit for a value, and for the list of names.
const MAX_XATTR_BYTES: usize = 64 << 10;

/// Sets only what differs, since some file systems refuse every change.
pub fn copy(former: &File, metadata: &Metadata, new: &File) -> io::Result<()> {
    let own = new.metadata()?;
    if (own.uid(), own.gid()) != (metadata.uid(), metadata.gid()) {
        fchown(new, Some(metadata.uid()), Some(metadata.gid()))?;
    }
    // Access control lists are among these, and the new file may have inherited its folder's.
    let (wanted, inherited) = (extended(former)?, extended(new)?);
    for name in inherited.keys().filter(|name| !wanted.contains_key(*name)) {
        fs::fremovexattr(new, &name[..])?;
    }
    for (name, value) in wanted.iter().filter(|(name, value)| inherited.get(*name) != Some(value)) {
        fs::fsetxattr(new, &name[..], value, XattrFlags::empty())?;
    }
    if new.metadata()?.mode() != metadata.mode() {
        new.set_permissions(metadata.permissions())?;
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
