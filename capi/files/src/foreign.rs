//! Names the kinds of file that are often passed by mistake, and that remx does not read.

use remx_abi::{Result, bail};

/// How much of a file's start tells its format.
pub const SIGNATURE_BYTES: usize = 512;

/// Completes "it is ...", with the remedy.
fn foreign_format(start: &[u8]) -> Option<&'static str> {
    let start = &start[..start.len().min(SIGNATURE_BYTES)];
    let holds = |text: &str| start.windows(text.len()).any(|window| window == text.as_bytes());
    let is_workbook =
        || ["[Content_Types]", "_rels/", "docProps/", "xl/", "opendocument"].into_iter().any(holds);
    let is_page = |tag: &&[u8]| {
        start.trim_ascii_start().get(..tag.len()).is_some_and(|own| own.eq_ignore_ascii_case(tag))
    };
    Some(match start {
        [0x1F, 0x8B, ..] => "compressed with gzip; unpack it with gunzip",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "compressed with bzip2; unpack it with bunzip2"
        }
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; unpack it with unxz",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "compressed with Zstandard; unpack it with unzstd",
        [0x04, 0x22, 0x4D, 0x18, ..] => "compressed with LZ4; unpack it with unlz4",
        [b'7', b'z', 0xBC, 0xAF, ..] => "a compressed 7z archive; unpack it",
        [b'R', b'a', b'r', b'!', 0x1A, ..] => "a compressed RAR archive; unpack it",
        [b'P', b'K', 3, 4, ..] if holds(".npy") => {
            "a zip file of NumPy arrays, as MXNet 2.0 and numpy.savez write; read it with numpy.load"
        }
        [b'P', b'K', 3, 4, ..] if is_workbook() => {
            "a spreadsheet workbook (Excel .xlsx or .ods); save the sheet as CSV"
        }
        [b'P', b'K', 3, 4, ..] => "a compressed zip archive; unpack it with unzip",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            "a spreadsheet workbook (Excel .xls); save the sheet as CSV"
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => {
            "a NumPy array (.npy), as MXNet 2.0 and numpy.save write; read it with numpy.load"
        }
        [0x89, b'H', b'D', b'F', ..] => "an HDF5 file; convert it",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "a Parquet file; convert it",
        [0x80, 2..=5, ..] => "a Python pickle; read it with pickle.load",
        _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => {
            "a tar archive; unpack it with tar"
        }
        _ if start.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer; fetch the file with git lfs pull"
        }
        _ if [&b"<!doctype html"[..], b"<html"].iter().any(is_page) => {
            "a web page, as a failed download leaves"
        }
        _ => return None,
    })
}

pub fn refuse_foreign(start: &[u8]) -> Result<()> {
    foreign_format(start).map_or(Ok(()), |format| bail!("it is {format}"))
}
