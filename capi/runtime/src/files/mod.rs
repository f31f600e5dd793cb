//! MXNet's files, and other formats of arrays. An error names the file, and a failed save leaves the former file whole.

mod array_list;
mod checkpoint;
mod elements;
mod npy;
mod npz;
mod params;
mod safetensors;
mod sparse;

use std::fs::File;
use std::path::Path;

use array_list::check_expansion;
pub use array_list::{ArrayList, arrays_from_bytes};
pub use checkpoint::{begin_checkpoint, end_checkpoint, save_bytes};
pub use params::{array_from_bytes, array_to_bytes};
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
    loading(location, |path| array_list::read_file(File::open(path)?))
}

pub fn save_symbol(location: &Path, symbol: &Symbol) -> Result<()> {
    checkpoint::save_graph(location, symbol.listing().to_json().into())
}

pub fn save_arrays(location: &Path, list: &ArrayList) -> Result<()> {
    let is_safetensors = location.as_os_str().as_encoded_bytes().ends_with(b".safetensors");
    let write_list = if is_safetensors { safetensors::write_list } else { params::write_list };
    checkpoint::save_parameters(location, |out| write_list(out, list))
}
