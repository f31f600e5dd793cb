//! The safetensors format: the length of a JSON header, the header, and the elements without gaps.
//!
//! It has only named, dense arrays. Its metadata keeps what remx needs to give back what was saved.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};

use remx_abi::{DType, Device, Result, StorageKind, bail, ensure, error};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::elements::Encoding;
use super::{ArrayList, check_expansion};
use crate::array::{Array, checked_bytes};
use crate::graph::eager;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// Present if the arrays had no names. They are then `arr_0`, `arr_1` and so on.
const LIST_KEY: &str = "remx.list";
/// With an array's name after it, gives its storage type.
const STORAGE_KEY: &str = "remx.stype.";
const TYPES: [(DType, Dtype); 9] = [
    (DType::BF16, Dtype::BF16),
    (DType::BOOL, Dtype::BOOL),
    (DType::F16, Dtype::F16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::I8, Dtype::I8),
    (DType::U8, Dtype::U8),
];

/// The format has no magic number.
pub(super) fn is_safetensors(start: &[u8]) -> bool {
    matches!(start, [_, _, _, _, 0, 0, 0, 0, header @ ..] if header.trim_ascii_start().starts_with(b"{"))
}

fn encoding_of(stored: Dtype) -> Result<Encoding> {
    Ok(match stored {
        Dtype::BOOL => Encoding::BOOL,
        Dtype::I16 => Encoding::I16,
        Dtype::U16 => Encoding::U16,
        Dtype::U32 => Encoding::U32,
        Dtype::U64 => Encoding::U64,
        Dtype::F8_E4M3 => Encoding::F8_E4M3,
        Dtype::F8_E5M2 => Encoding::F8_E5M2,
        _ => match TYPES.iter().find(|pair| pair.1 == stored) {
            Some(&(dtype, _)) => Encoding::of(dtype),
            None => bail!("MXNet has no type for elements of {stored}"),
        },
    })
}

fn read_header(source: &mut dyn Read, length: u64) -> Result<Metadata> {
    let mut size = [0; 8];
    source.read_exact(&mut size)?;
    let (size, left) = (u64::from_le_bytes(size), length.saturating_sub(8));
    ensure!(size <= left, "it is cut short: its header needs {size} bytes, but {left} are left");
    ensure!(
        size <= MAX_HEADER_BYTES,
        "its header has {size} bytes, and the limit is {MAX_HEADER_BYTES}"
    );
    let mut json = vec![0; size as usize];
    source.read_exact(&mut json)?;
    let header: Metadata = serde_json::from_slice(&json)
        .map_err(|error| error!("its safetensors header is malformed: {error}"))?;
    let (needed, left) = (header.data_len() as u64, left - size);
    ensure!(needed <= left, "it is cut short: its arrays need {needed} bytes, but {left} are left");
    ensure!(needed == left, "{} more bytes follow its arrays", left - needed);
    Ok(header)
}

fn with_storage(array: &Array, kind: StorageKind) -> Result<Array> {
    let converted = Array::with_storage(&array.spec(), kind, Device::CPU)?;
    eager::copy(array, &converted)?;
    converted.wait().map(|()| converted)
}

fn list_name(index: usize) -> String {
    format!("arr_{index}")
}

pub(super) fn read_list(source: &mut dyn Read, length: u64) -> Result<ArrayList> {
    let header = read_header(source, length)?;
    let note = |key: &str| header.metadata().as_ref()?.get(key);
    let mut tensors = Vec::from_iter(header.tensors());
    tensors.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let mut list = ArrayList::default();
    for (name, info) in tensors {
        let storage = note(&format!("{STORAGE_KEY}{name}"));
        let sparse = [StorageKind::CSR, StorageKind::ROW_SPARSE]
            .into_iter()
            .find(|kind| storage.is_some_and(|storage| *storage == kind.to_string()));
        let array = encoding_of(info.dtype).and_then(|encoding| encoding.read(source, &info.shape));
        // The row starts of an array without columns would take memory that the file does not.
        let array = array.and_then(|array| match sparse {
            Some(kind) if array.size() > 0 => with_storage(&array, kind),
            _ => Ok(array),
        });
        list.push(&name, array)?;
    }
    Ok(if note(LIST_KEY).is_some() { without_names(list) } else { list })
}

/// Another program may have changed the arrays and kept the metadata. Then the names stay.
fn without_names(list: ArrayList) -> ArrayList {
    let by_name: HashMap<_, _> = list.names.iter().zip(&list.arrays).collect();
    let array = |index| by_name.get(&list_name(index)).map(|&array| array.clone());
    match (0..list.arrays.len()).map(array).collect() {
        Some(arrays) => ArrayList { arrays, names: Vec::new() },
        None => list,
    }
}

fn describe(name: &str, array: &Array, offset: usize) -> Result<TensorInfo> {
    ensure!(name != "__metadata__", "the format reserves that name");
    let bytes = checked_bytes(array.shape(), array.dtype())?;
    if array.is_sparse() {
        let stored: usize = array.ordered_parts()?.iter().map(Array::bytes).sum();
        check_expansion(stored as u64, bytes as u64)
            .map_err(|error| error!("as a dense array {error}; save it as .params"))?;
    }
    let (_, dtype) = TYPES.into_iter().find(|pair| pair.0 == array.dtype()).expect("a known type");
    Ok(TensorInfo { dtype, shape: array.shape().into(), data_offsets: (offset, offset + bytes) })
}

pub(super) fn write_list(out: &mut dyn Write, list: &ArrayList) -> Result<()> {
    let (mut arrays, mut names, mut notes) = (Vec::new(), HashSet::new(), HashMap::new());
    for (index, array) in list.arrays.iter().enumerate() {
        let name = list.names.get(index).cloned().unwrap_or_else(|| list_name(index));
        let array = array.as_ref().ok_or_else(|| error!("array {name:?}: it has no shape"))?;
        ensure!(names.insert(name.clone()), "two arrays are named {name:?}");
        if array.is_sparse() {
            notes.insert(format!("{STORAGE_KEY}{name}"), array.storage_kind().to_string());
        }
        arrays.push((name, array));
    }
    if list.names.len() < arrays.len() {
        notes.insert(LIST_KEY.into(), "true".into());
    }
    // Wide elements come first, so that all are aligned for readers that map the file.
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().size()));
    let (mut tensors, mut offset) = (Vec::new(), 0);
    for (name, array) in &arrays {
        let info = describe(name, array, offset)
            .map_err(|error| error.within(format_args!("array {name:?}")))?;
        offset = info.data_offsets.1;
        tensors.push((name.clone(), info));
    }
    let header = Metadata::new((!notes.is_empty()).then_some(notes), tensors);
    let header = header.map_err(|error| error!("{error}"))?;
    // By way of a value, whose keys are sorted: equal arrays give equal files.
    let json = serde_json::to_value(header).map_err(|error| error!("{error}"))?;
    let mut json = json.to_string().into_bytes();
    json.resize(json.len().next_multiple_of(8), b' ');
    ensure!(json.len() as u64 <= MAX_HEADER_BYTES, "the names are too long for the format");
    out.write_all(&(json.len() as u64).to_le_bytes())?;
    out.write_all(&json)?;
    arrays.into_iter().try_for_each(|(_, array)| {
        let dense = array.is_sparse().then(|| with_storage(array, StorageKind::DENSE));
        Ok(dense.transpose()?.as_ref().unwrap_or(array).read(|bytes| out.write_all(bytes))??)
    })
}
