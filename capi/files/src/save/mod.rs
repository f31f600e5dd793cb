//! Saves files so that a failure leaves the former ones whole.
//!
//! New contents are first *staged*, where no reader sees them, and then *committed*. Most are staged
//! in a file without a name, which then replaces the former. Where a new file could not stand in for
//! the former, they are staged in memory and then written over it.

mod hidden;
mod overwrite;
mod replacement;

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use overwrite::{InMemory, Overwrite};
use remx_abi::{Error, Result};
use remx_platform::file::{FileExt, is_mount_point, lists_descriptors, require_writable};
use replacement::Replacement;

use crate::location::{create, is_stdout, local_path};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// The whole new contents of a file. Dropping them changes nothing.
pub struct Staged {
    /// As the caller gave it.
    name: PathBuf,
    path: PathBuf,
    contents: Contents,
}

enum Contents {
    Replacement(Replacement),
    InMemory(Vec<u8>),
    /// A pipe or a device has taken them already.
    Sent,
}

fn cannot_save(name: &Path, error: impl Into<Error>) -> Error {
    error.into().within(format_args!("cannot save {}", name.display()))
}

impl Staged {
    pub fn new(name: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let stage = || {
            let path = std::path::absolute(local_path(name)?)?;
            let contents = match is_stdout(name) || path.metadata().is_ok_and(|m| !m.is_file()) {
                true => write_buffered(&create(name)?, write).map(|()| Contents::Sent)?,
                false => Contents::stage(&path, write)?,
            };
            Ok(Self { name: name.into(), path, contents })
        };
        stage().map_err(|error: Error| cannot_save(name, error))
    }

    pub fn from_bytes(name: &Path, bytes: &[u8]) -> Result<Self> {
        Self::new(name, |out| Ok(out.write_all(bytes)?))
    }

    /// Whether it says what the other files of its checkpoint mean.
    fn is_graph(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "json")
    }

    fn prepare(&mut self) -> io::Result<()> {
        if let Contents::Replacement(replacement) = &mut self.contents
            && let Err(error) = replacement.prepare()
        {
            // Writing over the former file needs no new name, and less room.
            let bytes = if self.path.is_file() { replacement.read()? } else { return Err(error) };
            self.contents = Contents::InMemory(bytes);
        }
        Ok(())
    }

    /// Makes the former file unloadable if it differs, and returns it with its first byte.
    fn withdraw_former(&self) -> Option<(File, u8)> {
        let later = match &self.contents {
            Contents::Replacement(replacement) => &replacement.read().ok()?,
            Contents::InMemory(bytes) => bytes,
            Contents::Sent => return None,
        };
        let first = *std::fs::read(&self.path).ok().filter(|former| former != later)?.first()?;
        let file = File::options().write(true).open(&self.path).ok()?;
        file.write_all_at(&[0], 0).ok().map(|()| (file, first))
    }

    /// Returns what can still be undone, which is not a rename.
    fn install(&mut self) -> io::Result<Option<Overwrite>> {
        let bytes = match &mut self.contents {
            Contents::Replacement(replacement) => match replacement.rename() {
                // Linux may not say beforehand that it is a mount point, nor Windows that it is open.
                Err(_) if self.path.is_file() => replacement.read()?,
                renamed => return renamed.map(|()| None),
            },
            Contents::InMemory(bytes) => std::mem::take(bytes),
            Contents::Sent => return Ok(None),
        };
        Overwrite::new(overwrite::open(&self.path)?, bytes).map(Some)
    }
}

impl Contents {
    fn stage(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let target = follow_links(path);
        let replacement = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Some(Replacement::new(target.ok_or(error)?)?)
            }
            Err(error) => return Err(error.into()),
            Ok(former) => {
                // A file that may not be written is not replaced either.
                require_writable(path)?;
                // An empty file has nothing to lose, and was made to be filled by whoever holds it.
                let target = target.filter(|target| former.len() > 0 && !is_mount_point(target));
                target.and_then(|target| Replacement::of_existing(target).ok())
            }
        };
        let Some(replacement) = replacement else {
            let mut memory = InMemory::default();
            return write(&mut memory).map(|()| Self::InMemory(memory.0));
        };
        write_buffered(&replacement.file, write)?;
        replacement.file.sync_data()?;
        Ok(Self::Replacement(replacement))
    }
}

/// The file's own name, which need not exist yet. None for a descriptor's path, such as `/dev/fd/3`.
fn follow_links(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        if lists_descriptors(&path.parent()?.canonicalize().ok()?) {
            return None;
        }
        path.set_file_name(target);
    }
    Some(path)
}

fn write_buffered(file: &File, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(file);
    write(&mut out)?;
    Ok(out.flush()?)
}

pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    commit(vec![Staged::new(path, write)?])
}

/// Puts files that belong together in their places. A failure leaves the former ones.
///
/// No system call changes two files at once. So that a kill between them leaves no model that loads
/// as a mixture, a graph (`.json`) that changes is unloadable until the other files are in place.
pub fn commit(mut files: Vec<Staged>) -> Result<()> {
    for file in &mut files {
        file.prepare().map_err(|error| cannot_save(&file.name, error))?;
    }
    let graphs = files.iter().filter(|file| files.len() > 1 && file.is_graph());
    let withdrawn: Vec<_> = graphs.filter_map(Staged::withdraw_former).collect();
    // Renames hardly fail and cannot be undone, so they follow the overwrites. A graph goes last.
    files.sort_by_key(|file| (file.is_graph(), matches!(file.contents, Contents::Replacement(_))));
    let (mut overwrites, mut can_undo) = (Vec::new(), true);
    for file in &mut files {
        match file.install() {
            Ok(Some(overwrite)) => overwrites.push((&file.name, overwrite)),
            Ok(None) => can_undo &= matches!(file.contents, Contents::Sent),
            Err(error) => {
                overwrites.into_iter().rev().for_each(|(_, overwrite)| overwrite.undo());
                for (former, first) in withdrawn.iter().filter(|_| can_undo) {
                    let _ = former.write_all_at(&[*first], 0);
                }
                return Err(cannot_save(&file.name, error));
            }
        }
    }
    overwrites.into_iter().try_for_each(|(name, overwrite)| {
        overwrite.finish().map_err(|error| cannot_save(name, error))
    })?;
    files.iter_mut().try_for_each(|Staged { name, contents, .. }| match contents {
        Contents::Replacement(replacement) => replacement.finish().map_err(|error| {
            cannot_save(name, Error::from(error).within("its other links keep the former contents"))
        }),
        _ => Ok(()),
    })
}
