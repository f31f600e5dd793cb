//! Finds and opens `libmxnet.so`, and loads plugins into it.

use std::env::consts::DLL_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use bstr::ByteSlice;
use libloading::Library;

use crate::error::ensure;
use crate::sys::{Api, c_string, call};
use crate::{Error, Result};

/// `remx plugin new` writes the library's path there.
const RECORD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/library-path");

static OPENED: OnceLock<(PathBuf, Api)> = OnceLock::new();

/// Chooses the process's `libmxnet.so`, before any other call.
///
/// Otherwise it is the file that `REMX_LIBRARY` names, else that of the `remx` package that made this
/// copy of the crate, else that of the `remx` command on `PATH`.
pub fn open(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let refusal =
        |reason: &dyn std::fmt::Display| Error(format!("cannot open {}: {reason}", path.display()));
    let path = path.canonicalize().map_err(|error| refusal(&error))?;
    if OPENED.get().is_none() {
        // SAFETY: the user asked for this library's code to run, and it is never unloaded.
        let api = unsafe {
            let library = Library::new(&path).map_err(|error| refusal(&error))?;
            Api::find(Box::leak(Box::new(library)))
        };
        let api = api.map_err(|_| refusal(&"it is not remx, or is older than this crate"))?;
        OPENED.get_or_init(|| (path.clone(), api));
    }
    let opened = OPENED.wait().0.as_path();
    ensure!(opened == path, "cannot open {}: {} is in use", path.display(), opened.display());
    Ok(())
}

fn find() -> Result<PathBuf> {
    let file = format!("libmxnet{DLL_SUFFIX}");
    let path = |line: Vec<u8>| line.trim_ascii_end().to_path_lossy().into_owned();
    let recorded = || std::fs::read(RECORD).ok().map(path).filter(|file| file.is_file());
    let of_command = || {
        let done = Command::new("remx").args(["config", "--libdir"]).output().ok()?;
        done.status.success().then(|| path(done.stdout).join(&file))
    };
    let chosen = std::env::var_os("REMX_LIBRARY").filter(|file| !file.is_empty());
    chosen.map(PathBuf::from).or_else(recorded).or_else(of_command).ok_or_else(|| {
        Error(format!("cannot find remx's {file}: set REMX_LIBRARY, or put `remx` on PATH"))
    })
}

pub(crate) fn api() -> Result<&'static Api> {
    if OPENED.get().is_none() {
        open(find()?)?;
    }
    Ok(&OPENED.wait().1)
}

/// Loads a plugin, and so runs its code. A library that has been built again replaces its old build.
pub fn load_plugin(path: impl AsRef<Path>) -> Result<()> {
    let path = c_string(path.as_ref())?;
    // SAFETY: it takes a C string.
    unsafe { call!(MXLoadLib(path.as_ptr(), 0)) }
}

/// Loads the crate that is being tested, or a program's own operators. Calling it again is harmless.
///
/// The crate must call `remx_sdk::plugin!()`, or it fails to link with `undefined symbol: remx_plugin`.
// Inlined, so that only its callers need the symbol.
#[inline]
pub fn load_this_plugin() -> Result<()> {
    unsafe extern "C" {
        static remx_plugin: u8;
    }
    // SAFETY: only `plugin!` defines that symbol, as a plugin's header.
    unsafe { call!(RemxLoadLinkedPlugin((&raw const remx_plugin).cast())) }
}

/// Seeds the random operators.
pub fn seed(seed: u32) -> Result<()> {
    // SAFETY: it takes a number.
    unsafe { call!(MXRandomSeed(seed as i32)) }
}
