//! NumPy's `.npy` format: one array, after a header that is a Python dictionary.

use std::io::Read;

use remx_abi::{DType, Result, bail, ensure, error};
use serde_json::Value;

use super::elements::Encoding;
use crate::array::Array;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// Knows how much is left, so that a damaged header is refused before anything is allocated.
pub(super) struct Npy<'a> {
    source: &'a mut dyn Read,
    header: Vec<u8>,
    left: u64,
}

impl<'a> Npy<'a> {
    pub(super) fn open(source: &'a mut dyn Read, length: u64) -> Result<Self> {
        let mut npy = Self { source, header: Vec::new(), left: length };
        let start = npy.bytes(8)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some(&[major, minor]) => bail!("version {major}.{minor} of .npy is not known"),
            _ => bail!("it is not a NumPy array"),
        };
        let size = npy.bytes(width)?.iter().rfold(0, |size, &byte| size << 8 | u64::from(byte));
        ensure!(
            size <= MAX_HEADER_BYTES,
            "its header has {size} bytes, and the limit is {MAX_HEADER_BYTES}"
        );
        npy.header = npy.bytes(size)?;
        Ok(npy)
    }

    fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        self.left = self.left.checked_sub(count).ok_or_else(|| error!("it is cut short"))?;
        let mut bytes = vec![0; count as usize];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn parse_header(&self) -> Result<(Vec<usize>, Encoding)> {
        let text = String::from_utf8_lossy(&self.header);
        let malformed =
            || error!("its header is malformed: {:.200}", text.trim().escape_debug().to_string());
        let header: Value = serde_json::from_str(&as_json(&text)).map_err(|_| malformed())?;
        let dims = header["shape"].as_array().ok_or_else(malformed)?;
        let shape = dims.iter().map(|dim| Some(dim.as_u64()? as usize)).collect::<Option<_>>();
        let mut encoding = encoding_of(header.get("descr").ok_or_else(malformed)?)?;
        encoding.is_fortran_order = header["fortran_order"].as_bool().ok_or_else(malformed)?;
        Ok((shape.ok_or_else(malformed)?, encoding))
    }

    fn elements(self, shape: &[usize], encoding: Encoding) -> Result<Array> {
        let (needed, left) = (encoding.stored_bytes(shape)?, self.left);
        ensure!(needed <= left, "it is cut short: {needed} bytes are needed, but {left} are left");
        ensure!(needed == left, "{} more bytes follow its elements", left - needed);
        encoding.read(self.source, shape)
    }

    pub(super) fn array(self) -> Result<Array> {
        let (shape, encoding) = self.parse_header()?;
        self.elements(&shape, encoding)
    }

    pub(super) fn indices(self) -> Result<Array> {
        let (shape, encoding) = self.parse_header()?;
        ensure!(shape.len() == 1, "it has {} dimensions, not one", shape.len());
        self.elements(&shape, encoding.for_indices()?)
    }

    /// The start of a string in ASCII or UTF-32. MXNet 2.0 gives one a header that does not parse.
    pub(super) fn short_text(self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        self.source.take(64).read_to_end(&mut text)?;
        text.retain(|&byte| byte != 0);
        Ok(text)
    }
}

/// A header's few kinds of literal differ from JSON only in spelling, and the crates that parse
/// Python's take time that doubles with each level of nesting.
fn as_json(header: &str) -> String {
    const SPELLINGS: [(&str, &str); 9] = [
        ("'", "\""),
        ("(", "["),
        (")", "]"),
        ("True", "true"),
        ("False", "false"),
        // Python 2 writes 3L.
        ("L,", ","),
        ("L]", "]"),
        (",]", "]"),
        (",}", "}"),
    ];
    let compact = header.split_whitespace().collect();
    SPELLINGS.iter().fold(compact, |text: String, (python, json)| text.replace(python, json))
}

fn encoding_of(descr: &Value) -> Result<Encoding> {
    // MXNet's bfloat16 is a record of one uint16.
    if *descr == serde_json::json!([["bfloat16", "<u2"]]) {
        return Ok(Encoding::of(DType::BF16));
    }
    let lacking = || error!("MXNet has no type for elements of {:.100}", descr.to_string());
    let descr = descr.as_str().ok_or_else(lacking)?;
    let mut encoding = match descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr) {
        "b1" => Encoding::BOOL,
        "f2" => Encoding::of(DType::F16),
        "f4" => Encoding::of(DType::F32),
        "f8" => Encoding::of(DType::F64),
        "i1" => Encoding::of(DType::I8),
        "i2" => Encoding::I16,
        "i4" => Encoding::of(DType::I32),
        "i8" => Encoding::of(DType::I64),
        "u1" => Encoding::of(DType::U8),
        "u2" => Encoding::U16,
        "u4" => Encoding::U32,
        "u8" => Encoding::U64,
        code if code.starts_with('O') => bail!("it holds pickled objects, which are never read"),
        code if code.starts_with(['S', 'U']) => bail!("it holds text, not numbers"),
        _ => return Err(lacking()),
    };
    encoding.is_big_endian = descr.starts_with('>');
    Ok(encoding)
}
