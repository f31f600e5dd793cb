//! MXNet's files. An error names the file, and a failed save leaves the former file whole.

mod params;

use std::fs::{File, Permissions};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub use params::{ArrayList, array_from_bytes, array_to_bytes, arrays_from_bytes};
use remx_abi::Result;

use crate::symbol::Symbol;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

fn loading<T>(path: &Path, load: impl FnOnce() -> Result<T>) -> Result<T> {
    load().map_err(|error| error.within(format_args!("cannot load {}", path.display())))
}

pub fn load_symbol(path: &Path) -> Result<Symbol> {
    loading(path, || Symbol::from_json(&std::fs::read(path)?))
}

pub fn load_arrays(path: &Path) -> Result<ArrayList> {
    loading(path, || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        params::read_list(
            BufReader::new(file),
            if metadata.is_file() { metadata.len() } else { u64::MAX },
        )
    })
}

pub fn save_symbol(path: &Path, symbol: &Symbol) -> Result<()> {
    save(path, |out| Ok(out.write_all(symbol.listing().to_json().as_bytes())?))
}

pub fn save_arrays(path: &Path, list: &ArrayList) -> Result<()> {
    save(path, |out| params::write_list(out, list))
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    replace(path, write)
        .map_err(|error| error.within(format_args!("cannot save {}", path.display())))
}

/// Writes beside the file, and renames only when every byte is on the disk.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write_to = |file: &File| -> Result<()> {
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let former = path.metadata().ok();
    if former.is_some() {
        // A file that may not be written is not replaced either, and a pipe or device cannot be.
        let file = File::options().write(true).open(path)?;
        if !file.metadata()?.is_file() {
            return write_to(&file);
        }
    }
    // Saving through a link changes its target, which need not exist yet.
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.set_file_name(target);
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(".remx-").permissions(Permissions::from_mode(0o666));
    let temporary = builder.tempfile_in(path.parent().unwrap_or(&path))?;
    if let Some(former) = former {
        temporary.as_file().set_permissions(former.permissions())?;
    }
    write_to(temporary.as_file())?;
    temporary.as_file().sync_data()?;
    temporary.persist(&path)?;
    Ok(())
}
