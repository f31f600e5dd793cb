//! MXNet's files. An error names the file, and a failed save leaves the former file whole.

mod checkpoint;
mod params;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub use checkpoint::{begin_checkpoint, end_checkpoint, save_bytes};
pub use params::{ArrayList, array_from_bytes, array_to_bytes, arrays_from_bytes};
use remx_abi::Result;
use remx_files::{path_to_read, refuse_foreign};

use crate::symbol::Symbol;

fn loading<T>(location: &Path, load: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let loaded = path_to_read(location).and_then(load);
    loaded.map_err(|error| error.within(format_args!("cannot load {}", location.display())))
}

pub fn load_symbol(location: &Path) -> Result<Symbol> {
    loading(location, |path| {
        let json = std::fs::read(path)?;
        refuse_foreign(&json)?;
        Symbol::from_json(&json)
    })
}

pub fn load_arrays(location: &Path) -> Result<ArrayList> {
    loading(location, |path| {
        let file = File::open(path)?;
        let (metadata, mut source) = (file.metadata()?, BufReader::new(file));
        params::refuse_other_formats(source.fill_buf()?)?;
        params::read_list(source, if metadata.is_file() { metadata.len() } else { u64::MAX })
    })
}

pub fn save_symbol(location: &Path, symbol: &Symbol) -> Result<()> {
    checkpoint::save_graph(location, symbol.listing().to_json().into())
}

pub fn save_arrays(location: &Path, list: &ArrayList) -> Result<()> {
    checkpoint::save_parameters(location, |out| params::write_list(out, list))
}
