use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use remx_abi::{Result, bail, ensure, error};

use crate::frame::{Frame, MAGIC, MAX_LENGTH};

/// Buffers nothing. So a failure is reported by the write that it spoils, and neither a fork nor an
/// exit without closing loses or repeats a record.
pub struct Writer {
    file: File,
    path: PathBuf,
    /// The standard output may hold something else before the records.
    start: u64,
    position: u64,
}

impl Writer {
    pub fn create(path: &Path) -> Result<Self> {
        let mut file = remx_files::create(path)
            .map_err(|cause| error!("cannot create {}: {cause}", path.display()))?;
        let start = file.stream_position().unwrap_or(0);
        Ok(Self { file, path: path.into(), start, position: 0 })
    }

    /// Where the next record will start.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// After a failure the file still ends with the last whole record.
    pub fn write(&mut self, record: &[u8]) -> Result<()> {
        let path = self.path.display();
        let Framed { bytes, .. } =
            Framed::new(record).map_err(|cause| error!("cannot write {path}: {cause}"))?;
        if let Err(cause) = self.file.write_all(&bytes) {
            // A device or a pipe cannot take anything back.
            let _ = self.file.set_len(self.start + self.position);
            let _ = self.file.seek(SeekFrom::Start(self.start + self.position));
            bail!("cannot write {path} at byte {}: {cause}", self.position);
        }
        self.position += bytes.len() as u64;
        Ok(())
    }
}

/// A record as it stands in a file.
pub struct Framed {
    pub bytes: Vec<u8>,
    /// How often it is cut, because it holds the magic number.
    pub cuts: usize,
}

impl Framed {
    pub fn new(record: &[u8]) -> Result<Self> {
        let length = record.len();
        ensure!(
            length <= MAX_LENGTH,
            "the record has {length} bytes, but the limit is {MAX_LENGTH}"
        );
        let words = record.as_chunks().0.iter().enumerate();
        let cuts: Vec<usize> = words
            .filter(|(_, word)| **word == MAGIC)
            .map(|(index, _)| index * MAGIC.len())
            .collect();
        let (mut bytes, mut start) = (Vec::with_capacity(length + 12), 0);
        for &end in cuts.iter().chain([&length]) {
            let frame = Frame { is_first: start == 0, is_last: end == length, length: end - start };
            frame.write(&mut bytes);
            bytes.extend_from_slice(&record[start..end]);
            bytes.resize(bytes.len() + frame.padding(), 0);
            start = end + MAGIC.len();
        }
        Ok(Self { bytes, cuts: cuts.len() })
    }
}
