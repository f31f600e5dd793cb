//! Names for files that are on their way to another.
//!
//! The names are numbered, and their files are locked while in use. So the next save finds and
//! removes those that a kill has left, without listing the folder.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use remx_platform::file::{identity, identity_at, link, lock_domain, open_untrusted};

/// The search for abandoned files ends after so many numbers without one.
const MAX_GAP: usize = 8;

/// It is removed when it is dropped, which must come before its file's lock ends.
pub struct HiddenName(Option<PathBuf>);

impl HiddenName {
    /// Makes a locked file beside `target`.
    pub fn create(target: &Path) -> io::Result<(File, Self)> {
        with_free_name(target, create_locked).map(|(file, name)| (file, Self(Some(name))))
    }

    /// Gives a name beside `target` to a locked file: one without a name, or `target` itself.
    pub fn link(file: &File, target: &Path) -> io::Result<Self> {
        let link = |name: &Path| link(file, target, name);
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

/// Each machine has names of its own, because a lock may be unseen on another machine.
fn hidden_names(target: &Path) -> impl Iterator<Item = PathBuf> {
    let owner = lock_domain().unwrap_or_else(|| std::process::id().to_string());
    (0u64..).map(move |number| target.with_file_name(format!(".remx-{owner}-{number}")))
}

fn is_named(file: &File, name: &Path) -> bool {
    identity_at(name).is_ok_and(|named| identity(file).ok() == Some(named))
}

pub fn remove_abandoned(target: &Path) {
    let mut gap = 0;
    for name in hidden_names(target) {
        gap += 1;
        if let Ok(file) = open_untrusted(&name) {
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
