//! A zip file of `.npy` members, as `numpy.savez` and MXNet 2.0 write.
//!
//! A sparse array is a folder with the members of `scipy.sparse.save_npz`.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ReaderAt, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};
use remx_abi::{Error, Result, StorageKind, bail, ensure, error};

use super::npy::Npy;
use super::{ArrayList, check_expansion, sparse};
use crate::array::{Array, MAX_RANK};

struct Member {
    /// Without `.npy`.
    name: String,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
}

struct Npz<'a> {
    archive: ZipArchive<&'a dyn ReaderAt>,
    members: Vec<Member>,
    by_name: HashMap<String, usize>,
}

pub(super) fn is_zip(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

fn damaged(error: rawzip::Error) -> Error {
    error!("it is a zip file that is damaged or cut short: {error}")
}

impl<'a> Npz<'a> {
    fn open(source: &'a dyn ReaderAt, start: &[u8], length: u64) -> Result<Self> {
        let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
        let archive = ZipLocator::new().locate_in_reader(source, &mut buffer, length);
        let archive = archive.map_err(|(_, error)| damaged(error))?;
        let (mut members, mut others, mut count) = (Vec::new(), Vec::new(), 0);
        let mut entries = archive.entries(&mut buffer);
        while let Some(entry) = entries.next_entry().map_err(damaged)? {
            count += 1;
            let path = String::from_utf8(entry.file_path().as_ref().to_vec());
            let path = path.map_err(|_| error!("the name of its member {count} is not UTF-8"))?;
            ensure!(!entry.flags().is_encrypted(), "it is an encrypted zip file; unpack it");
            let (place, method) = (entry.wayfinder(), entry.compression_method());
            match path.strip_suffix(".npy") {
                Some(name) => members.push(Member { name: name.into(), place, method }),
                None if entry.is_dir() => {}
                None => others.push(path),
            }
        }
        // The count in a zip file without the 64-bit extension may have wrapped.
        ensure!(count as u16 == archive.entries_hint() as u16, "its list of members is damaged");
        if members.is_empty() && !others.is_empty() {
            ensure!(
                !others.iter().any(|path| path.ends_with("data.pkl")),
                "it is a PyTorch checkpoint, which is a pickle; convert it to safetensors"
            );
            remx_files::refuse_foreign(start)?;
        }
        if let Some(first) = others.first() {
            remx_registry::warn(format_args!(
                "passing over {} members of a zip file that are not arrays, such as {first:?}",
                others.len()
            ));
        }
        check_sizes(&members, length)?;
        let mut by_name = HashMap::new();
        for (index, Member { name, .. }) in members.iter().enumerate() {
            ensure!(by_name.insert(name.clone(), index).is_none(), "it has {name:?} twice");
        }
        Ok(Self { archive, members, by_name })
    }

    fn find(&self, name: &str) -> Result<&Member> {
        let index = self.by_name.get(name).ok_or_else(|| error!("its part {name:?} is missing"))?;
        Ok(&self.members[*index])
    }

    fn unpack(&self, member: &Member) -> Result<impl Read> {
        let entry = self.archive.get_entry(member.place).map_err(damaged)?;
        let unpacked: Box<dyn Read> = match member.method {
            CompressionMethod::STORE => Box::new(entry.reader()),
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
            other => bail!("it is compressed with {other}, and only Deflate is read"),
        };
        Ok(entry.verifying_reader(unpacked))
    }

    fn read(&self, member: &Member, read: impl FnOnce(Npy) -> Result<Array>) -> Result<Array> {
        let mut source = self.unpack(member)?;
        let array = read(Npy::open(&mut source, member.place.uncompressed_size_hint())?)?;
        // The checksum is compared at the end.
        ensure!(source.read(&mut [0])? == 0, "it is longer than the zip file says");
        Ok(array)
    }

    /// None if the members that start with `prefix` are ordinary arrays.
    fn sparse_format(&self, prefix: &str) -> Option<&'static str> {
        let part = |part| self.find(&format!("{prefix}{part}")).ok();
        let format = part("data").and(part("shape")).and(part("format"))?;
        let mut source = self.unpack(format).ok()?;
        let npy = Npy::open(&mut source, format.place.uncompressed_size_hint());
        let text = npy.and_then(Npy::short_text).ok()?;
        let formats = ["csr", "row_sparse", "csc", "coo", "bsr", "dia"];
        formats.into_iter().find(|format| format.as_bytes() == text)
    }

    fn sparse_array(
        &self,
        prefix: &str,
        format: &str,
        builder: &mut sparse::Builder,
    ) -> Result<Array> {
        let (kind, index_parts): (_, &[_]) = match format {
            "csr" => (StorageKind::CSR, &["indptr", "indices"]),
            "row_sparse" => (StorageKind::ROW_SPARSE, &["indices"]),
            _ => bail!("it is a {format} matrix, which MXNet lacks; save the result of tocsr()"),
        };
        let part = |part: &str, read: fn(Npy) -> Result<Array>| {
            let member = self.find(&format!("{prefix}{part}"))?;
            self.read(member, read).map_err(|error| error.within(format_args!("its {part}")))
        };
        let dims = part("shape", |npy| npy.indices())?;
        let rank = dims.size();
        ensure!((1..=MAX_RANK).contains(&rank), "it cannot have {rank} dimensions");
        let shape = dims.read(|bytes| bytemuck::cast_slice::<u8, usize>(bytes).to_vec())?;
        let mut parts = vec![part("data", |npy| npy.array())?];
        for name in index_parts {
            parts.push(part(name, |npy| npy.indices())?);
        }
        builder.build(&shape, kind, parts)
    }
}

/// Members that overlap, or that claim more than they hold, would take memory for nothing.
fn check_sizes(members: &[Member], length: u64) -> Result<()> {
    const MAX_DEFLATE_RATIO: u64 = 1032;
    let (mut packed, mut unpacked) = (0_u64, 0_u64);
    for Member { name, place, method } in members {
        let (stored, size) = (place.compressed_size_hint(), place.uncompressed_size_hint());
        let is_possible = match *method {
            CompressionMethod::STORE => size == stored,
            CompressionMethod::DEFLATE => size <= stored.saturating_mul(MAX_DEFLATE_RATIO),
            _ => true,
        };
        ensure!(is_possible, "array {name:?}: its {stored} bytes cannot unpack to {size}");
        (packed, unpacked) = (packed.saturating_add(stored), unpacked.saturating_add(size));
    }
    ensure!(packed <= length, "its members claim {packed} bytes, but it has {length}");
    check_expansion(length, unpacked).map_err(|error| {
        error!("{error}; if you trust it, read it with numpy.load and save it with numpy.savez")
    })
}

pub(super) fn read_list(source: &dyn ReaderAt, start: &[u8], length: u64) -> Result<ArrayList> {
    const SPARSE_PARTS: [&str; 6] = ["data", "indices", "indptr", "shape", "format", "_is_array"];
    const OTHER_SCIPY_PARTS: [&str; 4] = ["row", "col", "coords", "offsets"];
    let npz = Npz::open(source, start, length)?;
    let (mut list, mut builder) = (ArrayList::default(), sparse::Builder::default());
    let mut sparse_prefixes = HashSet::new();
    for member in &npz.members {
        let (prefix, part) = member.name.split_at(member.name.rfind('/').map_or(0, |at| at + 1));
        let may_be_part = SPARSE_PARTS.contains(&part) || OTHER_SCIPY_PARTS.contains(&part);
        let (name, array) = match may_be_part.then(|| npz.sparse_format(prefix)).flatten() {
            Some(_) if !sparse_prefixes.insert(prefix) => continue,
            Some(format) => (
                prefix.strip_suffix('/').unwrap_or(prefix),
                npz.sparse_array(prefix, format, &mut builder),
            ),
            None => (member.name.as_str(), npz.read(member, |npy| npy.array())),
        };
        list.push(name, array)?;
    }
    let mut names = HashSet::new();
    match list.names.iter().find(|name| !names.insert(*name)) {
        Some(name) => bail!("it has {name:?} twice"),
        None => Ok(list),
    }
}
