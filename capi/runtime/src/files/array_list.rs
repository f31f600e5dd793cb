//! A file's arrays, in whichever format its first bytes show.

use std::fs::File;
use std::io::{BufReader, Read};

use rawzip::{FileReader, RangeReader, ReaderAt};
use remx_abi::{Result, ensure};

use super::{npy, npz, params, safetensors};
use crate::array::Array;
use crate::base::mode;

const SIGNATURE_BYTES: u64 = 512;
/// Unpacking may always give this much, and beyond it `MAX_EXPANSION` times what is stored.
const MAX_FREE_BYTES: u64 = 512 << 20;
const MAX_EXPANSION: u64 = 100;

#[derive(Default)]
pub struct ArrayList {
    /// None stands for an NDArray that is empty.
    pub arrays: Vec<Option<Array>>,
    pub names: Vec<String>,
}

impl ArrayList {
    /// Adds an array of a foreign format, or gives its error its name.
    pub(super) fn push(&mut self, name: &str, array: Result<Array>) -> Result<()> {
        ensure!(!name.contains('\0'), "the name {name:?} has a zero byte");
        let array = array.and_then(fit_to_mode);
        self.arrays
            .push(Some(array.map_err(|error| error.within(format_args!("array {name:?}")))?));
        self.names.push(name.into());
        Ok(())
    }
}

/// Without NumPy's shape semantics, a rank of 0 would mean that the array is empty.
fn fit_to_mode(array: Array) -> Result<Array> {
    if array.shape().is_empty() && !mode::is_numpy() { array.view(0, &[1]) } else { Ok(array) }
}

pub(super) fn check_expansion(stored: u64, unpacked: u64) -> Result<()> {
    ensure!(
        unpacked <= MAX_FREE_BYTES.max(stored.saturating_mul(MAX_EXPANSION)),
        "it would grow from {stored} bytes to {unpacked}, \
         past the limit of {} MiB or {MAX_EXPANSION} times its size",
        MAX_FREE_BYTES >> 20
    );
    Ok(())
}

fn signature(source: impl Read) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    source.take(SIGNATURE_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

fn read_sized(source: &dyn ReaderAt, length: u64) -> Result<ArrayList> {
    let start = signature(RangeReader::new(source, 0..length))?;
    let mut stream = BufReader::new(RangeReader::new(source, 0..length));
    if params::is_params(&start) {
        params::read_list(stream, length)
    } else if safetensors::is_safetensors(&start) {
        safetensors::read_list(&mut stream, length)
    } else if npz::is_zip(&start) {
        npz::read_list(source, &start, length)
    } else if start.starts_with(npy::MAGIC) {
        let array = fit_to_mode(npy::Npy::open(&mut stream, length)?.array()?)?;
        Ok(ArrayList { arrays: vec![Some(array)], names: Vec::new() })
    } else {
        remx_files::refuse_foreign(&start)?;
        params::read_list(stream, length)
    }
}

pub(super) fn read_file(mut file: File) -> Result<ArrayList> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        return read_sized(&FileReader::from(file), metadata.len());
    }
    // A pipe has no length. MXNet's own format is read as it comes, and another is gathered first.
    let mut bytes = Vec::new();
    (&file).take(16).read_to_end(&mut bytes)?;
    if params::is_params(&bytes) {
        return params::read_list(bytes.chain(BufReader::new(file)), u64::MAX);
    }
    bytes.append(&mut signature(&file)?);
    if safetensors::is_safetensors(&bytes) || npz::is_zip(&bytes) || bytes.starts_with(npy::MAGIC) {
        file.read_to_end(&mut bytes)?;
    }
    read_sized(&bytes, bytes.len() as u64)
}

pub fn arrays_from_bytes(bytes: &[u8]) -> Result<ArrayList> {
    read_sized(&bytes, bytes.len() as u64)
        .map_err(|error| error.within("cannot load arrays from the buffer"))
}
