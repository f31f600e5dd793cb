//! Shared libraries: their names, and how they are loaded.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::env::consts::{DLL_EXTENSION, DLL_PREFIX, DLL_SUFFIX};
use std::io;
use std::path::{Path, PathBuf};

pub use libloading::Library;
pub use system::{file_of, open_globally};

/// The file that cargo builds for a library of this name.
pub fn file_name(name: &str) -> String {
    format!("{DLL_PREFIX}{name}{DLL_SUFFIX}")
}

/// The file's name without `lib` and its extension.
pub fn name_of(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.strip_prefix("lib").unwrap_or(&stem).into()
}

/// MXNet's own libraries end in `.so` on macOS too.
pub fn has_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|own| own.eq_ignore_ascii_case(DLL_EXTENSION) || cfg!(unix) && own == "so")
}

/// A loaded library, which must be kept.
pub struct Loaded {
    pub library: Library,
    /// What the dynamic linker knows it by.
    pub name: PathBuf,
    /// A backtrace reads a private copy's symbols through this descriptor.
    pub copy: Option<std::fs::File>,
}

/// Loads the file at a full path, and binds all its functions now: with lazy binding, the first call of
/// a missing one would end the process. `is_new` says that no file of this path has been loaded before.
///
/// # Safety
/// It runs the library's code.
pub unsafe fn load(path: &Path, is_new: bool) -> io::Result<Loaded> {
    let name = if is_new { path.into() } else { system::unused_spelling(path) };
    // SAFETY: the caller's promise.
    Ok(Loaded { library: unsafe { system::open(&name) }?, name, copy: None })
}

/// Loads a private copy of the file at `path`, so that the file can be built again.
///
/// # Safety
/// It runs the library's code.
pub unsafe fn load_copy(path: &Path, contents: &[u8]) -> io::Result<Loaded> {
    // SAFETY: the caller's promise.
    unsafe { system::load_copy(path, contents) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_back_from_its_file() {
        let file = PathBuf::from(file_name("remx_tensor"));
        assert!(has_extension(&file) && !has_extension(&file.with_extension("d")));
        assert_eq!(name_of(&file), "remx_tensor");
    }

    #[test]
    fn an_address_leads_to_its_file() {
        let found = file_of(name_of as *const ()).unwrap();
        assert_eq!(found.file_name(), std::env::current_exe().unwrap().file_name());
    }
}
