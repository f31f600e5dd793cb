//! A new file that takes the place of another.
//!
//! It has no name while it is written, so a kill leaves nothing. It needs a hidden one just before
//! the rename, and all along on a file system without `O_TMPFILE`. Those names are numbered, and
//! their files are locked while in use, so that the next save finds and removes abandoned ones.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use super::attributes;
use crate::input::descriptor_path;

/// The search for abandoned files ends after so many numbers without one.
const MAX_GAP: usize = 8;

pub struct Replacement {
    pub file: File,
    hidden_name: Option<PathBuf>,
    target: PathBuf,
    /// Kept open, so that the rename does not spend time on freeing it.
    former: Option<File>,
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

fn remove_abandoned(target: &Path) {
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

fn create_unnamed(target: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(target.parent()?, flags, 0o666.into()).ok()?);
    let _ = file.try_lock();
    descriptor_path(&file).exists().then_some(file)
}

fn create_named(name: &Path) -> io::Result<File> {
    let file = File::create_new(name)?;
    // Until it is locked, another save may take it for abandoned.
    let is_lost =
        matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !is_named(&file, name);
    if is_lost { Err(ErrorKind::AlreadyExists.into()) } else { Ok(file) }
}

impl Replacement {
    /// Fails if the folder takes no new file, or if that cannot have the `former` one's attributes.
    pub fn new(target: PathBuf, former: Option<&Metadata>) -> io::Result<Self> {
        remove_abandoned(&target);
        let (file, hidden_name) = match create_unnamed(&target) {
            Some(file) => (file, None),
            None => with_free_name(&target, create_named).map(|(file, name)| (file, Some(name)))?,
        };
        let mut replacement = Self { file, hidden_name, target, former: None };
        if let Some(metadata) = former {
            let former = replacement.former.insert(File::open(&replacement.target)?);
            attributes::copy(former, metadata, &replacement.file)?;
        }
        Ok(replacement)
    }

    /// Gives it a hidden name. That is the last step which needs room on the disk.
    pub fn link(&mut self) -> io::Result<()> {
        if self.hidden_name.is_none() {
            let source = descriptor_path(&self.file);
            let link = |name: &Path| {
                Ok(rustix::fs::linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
            };
            self.hidden_name = Some(with_free_name(&self.target, link)?.1);
        }
        Ok(())
    }

    pub fn rename(&mut self) -> io::Result<()> {
        self.link()?;
        self.hidden_name.iter().try_for_each(|name| std::fs::rename(name, &self.target))?;
        self.hidden_name = None;
        Ok(())
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some(name) = &self.hidden_name {
            let _ = std::fs::remove_file(name);
        }
        // A child that was forked meanwhile would keep the lock.
        let _ = self.file.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abandoned_files_are_removed_and_those_in_use_stay() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("model");
        let [abandoned, in_use] = [(); 2].map(|()| with_free_name(&target, create_named).unwrap());
        drop(abandoned.0);
        drop(Replacement::new(target, None).unwrap());
        let left = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(left.collect::<Vec<_>>(), [in_use.1]);
    }
}
