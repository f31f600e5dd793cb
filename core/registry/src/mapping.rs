//! Maps a library so that its file can be built again, and then mapped again.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::path::Path;

use remx_abi::{HEADER_SYMBOL, Result, ensure};
use remx_platform::file::{Identity, identity};
use remx_platform::library::{self, Loaded};

use crate::format;

/// With one of these, a library looks for others beside its own file.
const OWN_FOLDER: [&str; 3] = ["$ORIGIN", "${ORIGIN}", "@loader_path"];

/// Tells one build of a file from the next.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Build {
    /// Of a private copy.
    Contents { hash: u64 },
    /// The dynamic linker knows a mapped file by this.
    File(Identity),
}

/// A library's file, read but not yet mapped.
pub(crate) struct Image {
    pub build: Build,
    /// None if the file itself is to be mapped.
    contents: Option<Vec<u8>>,
}

impl Image {
    /// A user's plugin runs from a private copy, since writing over a mapped file, as `cp` does, would
    /// crash the process. Other libraries may look for files beside their own.
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "it is not a file");
        let mut file = File::open(path)?;
        let (metadata, mut contents) = (file.metadata()?, Vec::new());
        (&mut file).take(64).read_to_end(&mut contents)?;
        if !crate::plugin::is_bundled(path) && format::is_library(&contents) {
            file.read_to_end(&mut contents)?;
        }
        let has = |text: &str| memchr::memmem::find(&contents, text.as_bytes()).is_some();
        let is_copied =
            has(&format::exported_name(HEADER_SYMBOL)) && !OWN_FOLDER.into_iter().any(has);
        format::check_whole(
            &contents,
            if is_copied { contents.len() as u64 } else { metadata.len() },
        )?;
        if !is_copied {
            return Ok(Self { build: Build::File(identity(&file)?), contents: None });
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&contents);
        Ok(Self { build: Build::Contents { hash: hasher.finish() }, contents: Some(contents) })
    }

    /// `is_new` says that no file of this path has been mapped before.
    pub fn map(&self, path: &Path, is_new: bool) -> Result<Loaded> {
        // SAFETY: the user asked for this library's code to run.
        let loaded = unsafe {
            match &self.contents {
                Some(contents) => library::load_copy(path, contents),
                None => library::load(path, is_new),
            }
        };
        // For a foreign library the dynamic linker's own words mislead, such as "No such file".
        loaded.or_else(|error| format::check_native(&std::fs::read(path)?).and(Err(error.into())))
    }
}
