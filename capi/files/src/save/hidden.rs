//! Names for files that are on their way to another.
//!
//! The names are numbered, and their files are locked while in use. So the next save finds and
//! removes those that a kill has left, without listing the folder.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use crate::input::descriptor_path;

/// The search for abandoned files ends after so many numbers without one.
const MAX_GAP: usize = 8;

/// It is removed when it is dropped, which must come before its file's lock ends.
pub struct HiddenName(Option<PathBuf>);

impl HiddenName {
    /// Makes a locked file beside `target`.
    pub fn create(target: &Path) -> io::Result<(File, Self)> {
        with_free_name(target, create_locked).map(|(file, name)| (file, Self(Some(name))))
    }

    /// Gives a locked file a name beside `target`.
    pub fn link(file: &File, target: &Path) -> io::Result<Self> {
        let source = descriptor_path(file);
        let link =
            |name: &Path| Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        with_free_name(target, link).map(|((), name)| Self(Some(name)))
    }

    pub fn rename(&mut self, target: &Path) -> io::Result<()> {
        self.0.iter().try_for_each(|name| std::fs::rename(name, target))?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for HiddenName {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(std::fs::remove_file);
    }
}

/// Each running kernel has names of its own, because a lock may be unseen on another machine.
fn hidden_names(target: &Path) -> impl Iterator<Item = PathBuf> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    let owner = boot.map_or(std::process::id().to_string(), |id| id.chars().take(13).collect());
    (0u64..).map(move |number| target.with_file_name(format!(".remx-{owner}-{number}")))
}

fn is_named(file: &File, name: &Path) -> bool {
    let identity = |metadata: Metadata| (metadata.dev(), metadata.ino());
    name.symlink_metadata()
        .is_ok_and(|named| file.metadata().ok().map(identity) == Some(identity(named)))
}

pub fn remove_abandoned(target: &Path) {
    let (mut gap, flags) =
        (0, OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC);
    for name in hidden_names(target) {
        gap += 1;
        if let Ok(file) = rustix::fs::open(&name, flags, Mode::empty()).map(File::from) {
            gap = 0;
            if file.try_lock().is_ok() && is_named(&file, &name) {
                let _ = std::fs::remove_file(name);
            }
        } else if gap == MAX_GAP {
            break;
        }
    }
}

/// Calls `claim` with one hidden name after another, until it finds one that is free.
fn with_free_name<T>(
    target: &Path,
    claim: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(T, PathBuf)> {
    let mut outcomes = hidden_names(target).map(|name| Ok((claim(&name)?, name)));
    let is_taken = |error: &io::Error| error.kind() == ErrorKind::AlreadyExists;
    outcomes.find(|outcome| !outcome.as_ref().is_err_and(is_taken)).expect("the names never end")
}

fn create_locked(name: &Path) -> io::Result<File> {
    let file = File::create_new(name)?;
    // Until it is locked, another save may take it for abandoned.
    let is_lost =
        matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_named(&file, name);
    if is_lost { Err(ErrorKind::AlreadyExists.into()) } else { Ok(file) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abandoned_files_are_removed_and_those_in_use_stay() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        let [abandoned, in_use] = [(); 2].map(|()| with_free_name(&target, create_locked).unwrap());
        drop(abandoned.0);
        remove_abandoned(&target);
        let left = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(left.collect::<Vec<_>>(), [in_use.1]);
    }
}
