//! The files behind a path parameter.

use std::ops::Range;
use std::path::{Path, PathBuf};

use remx_sdk::{Error, Result, ensure, error};

pub fn cannot_read(path: &Path, cause: impl std::fmt::Display) -> Error {
    error!("cannot read {}: {cause}", path.display())
}

pub fn local(path: &str) -> &Path {
    Path::new(path.strip_prefix("file://").unwrap_or(path))
}

/// `paths` are files or folders, with `;` between them. A folder gives its visible files by name.
pub fn list(paths: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths.split(';').filter(|path| !path.is_empty()).map(local) {
        if path.is_dir() {
            files.extend(visible_files(path).map_err(|cause| cannot_read(path, cause))?);
        } else {
            files.push(path.into());
        }
    }
    ensure!(!files.is_empty(), "there is no file in '{paths}'");
    Ok(files)
}

fn visible_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Takes the files as one run of bytes. Gives each that `range` touches, with its own part of it.
pub fn overlaps(
    lengths: impl IntoIterator<Item = u64>,
    range: Range<u64>,
) -> impl Iterator<Item = (usize, Range<u64>)> {
    let parts = lengths.into_iter().scan(0, move |before: &mut u64, length| {
        let within = |position: u64| position.saturating_sub(*before).min(length);
        let part = within(range.start)..within(range.end);
        *before += length;
        Some(part)
    });
    parts.enumerate().filter(|(_, part)| !part.is_empty())
}
