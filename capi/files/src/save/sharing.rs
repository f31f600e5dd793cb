//! Whether anything but its name leads to a file. A new file under that name would not be reached.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, StatxAttributes, StatxFlags};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The file's own name, which need not exist yet. None for a descriptor's path, such as `/dev/fd/3`.
pub fn follow_links(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        if path.parent()?.canonicalize().ok()?.starts_with("/proc") {
            return None;
        }
        path.set_file_name(target);
    }
    Some(path)
}

pub fn is_mount_point(path: &Path) -> bool {
    rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

pub fn is_shared(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.nlink() > 1 || is_held_open(path, &metadata))
}

/// For writing, by this process or its parent. A mere reader is better off with the former file.
fn is_held_open(path: &Path, metadata: &Metadata) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    let parent = format!("/proc/{}/fd", std::os::unix::process::parent_id());
    let folders = ["/proc/self/fd", &parent].into_iter().flat_map(std::fs::read_dir);
    let is_same = |other: Metadata| (other.dev(), other.ino()) == (metadata.dev(), metadata.ino());
    // A file elsewhere may be on a server that does not answer, so it is not looked at.
    folders.flatten().flatten().any(|descriptor| {
        descriptor.path().read_link().is_ok_and(|target| target.parent() == path.parent())
            && descriptor.metadata().is_ok_and(|link| link.mode() & Mode::WUSR.bits() != 0)
            && descriptor.path().metadata().is_ok_and(is_same)
    })
}
