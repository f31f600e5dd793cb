use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remx_abi::{Error, Result, ensure, error};
use remx_files::{Input, path_to_read, refuse_foreign};
use remx_platform::file::{FileExt, is_pipe};

use crate::frame::{self, ALIGNMENT, Frame, MAGIC};

const BUFFER: usize = 4096;

/// An open file. It has no position of its own, so threads and forked processes can share it.
pub struct RecordFile {
    file: File,
    path: PathBuf,
    length: u64,
    /// Then it has one reader, which goes only forward.
    is_pipe: bool,
}

fn cannot_open(path: &Path, cause: Error) -> Error {
    error!("cannot open {}: {cause}", path.display())
}

impl RecordFile {
    pub fn open(input: &Input) -> Result<Arc<Self>> {
        let open = || {
            let signature = input.signature()?;
            if !signature.starts_with(&MAGIC) {
                refuse_foreign(&signature)?;
            }
            let (path, length) = (input.path.clone(), input.length);
            Ok(Arc::new(Self { file: input.open()?, path, length, is_pipe: false }))
        };
        open().map_err(|cause| cannot_open(&input.path, cause))
    }

    /// In bytes, when it was opened.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Puts the file and the record that starts at `position` in front of an error.
    pub fn blame(&self, position: u64, error: Error) -> Error {
        error.within(format_args!("{}, record at byte {position}", self.path.display()))
    }

    /// How many of `wanted` bytes exist after `position`. The file may have grown.
    fn available(&self, position: u64, wanted: u64) -> Result<u64> {
        let is_known = self.length.saturating_sub(position) >= wanted;
        let length = if is_known { self.length } else { self.file.metadata()?.len() };
        Ok(length.saturating_sub(position).min(wanted))
    }

    /// The start of the first record at or after `position`, or the end of the file.
    pub fn next_start(self: &Arc<Self>, position: u64) -> Result<u64> {
        if position == 0 {
            return Ok(0);
        }
        let mut reader = Reader::at(self.clone(), position.next_multiple_of(ALIGNMENT));
        while reader.position + frame::SIZE <= self.length {
            let mut bytes = [0; frame::SIZE as usize];
            reader.source.read_exact(&mut bytes).map_err(|e| self.blame(position, e.into()))?;
            if Frame::parse(bytes).is_some_and(|frame| frame.is_first) {
                return Ok(reader.position);
            }
            reader.position += ALIGNMENT;
            reader.source.seek_relative(ALIGNMENT as i64 - frame::SIZE as i64)?;
        }
        Ok(self.length)
    }
}

struct Cursor {
    file: Arc<RecordFile>,
    position: u64,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let RecordFile { file, is_pipe, .. } = &*self.file;
        let count = if *is_pipe { (&*file).read(out)? } else { file.read_at(out, self.position)? };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.file.length.saturating_add_signed(step),
        };
        if self.file.is_pipe {
            let back = || io::Error::other("a pipe cannot go back");
            let gap = position.checked_sub(self.position).ok_or_else(back)?;
            if io::copy(&mut self.take(gap), &mut io::sink())? < gap {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        self.position = position;
        Ok(position)
    }
}

/// Reads records one after another. An error leaves it at the start of the bad record.
pub struct Reader {
    source: BufReader<Cursor>,
    position: u64,
}

impl Reader {
    /// A pipe is read as its records arrive.
    pub fn open(location: &Path) -> Result<Self> {
        let blame = |cause| cannot_open(location, cause);
        let path = path_to_read(location).map_err(blame)?;
        let file = if path.metadata().is_ok_and(|metadata| is_pipe(&metadata)) {
            let file = File::open(path).map_err(|cause| blame(cause.into()))?;
            Arc::new(RecordFile { file, path: path.into(), length: u64::MAX, is_pipe: true })
        } else {
            RecordFile::open(&Input::new(path).map_err(blame)?)?
        };
        Ok(Self::at(file, 0))
    }

    pub fn at(file: Arc<RecordFile>, position: u64) -> Self {
        Self { source: BufReader::with_capacity(BUFFER, Cursor { file, position }), position }
    }

    fn file(&self) -> &Arc<RecordFile> {
        &self.source.get_ref().file
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn seek(&mut self, position: u64) -> Result<()> {
        let is_inside = self.file().available(0, position)? == position;
        ensure!(is_inside, "{}", self.file().blame(position, error!("the file ends before it")));
        self.move_to(position).map_err(|cause| self.file().blame(position, cause.into()))
    }

    fn move_to(&mut self, position: u64) -> io::Result<()> {
        if self.file().is_pipe {
            // The buffer may hold what the pipe cannot give again.
            let now = self.source.get_ref().position - self.source.buffer().len() as u64;
            self.source.seek_relative(position.wrapping_sub(now) as i64)?;
        } else {
            self.source.seek(SeekFrom::Start(position))?;
        }
        self.position = position;
        Ok(())
    }

    /// Replaces `record` by the next one. False at the end of the file.
    pub fn read(&mut self, record: &mut Vec<u8>) -> Result<bool> {
        record.clear();
        self.advance(Some(record))
    }

    /// Passes over the next record. False at the end of the file.
    pub fn skip(&mut self) -> Result<bool> {
        self.advance(None)
    }

    fn advance(&mut self, record: Option<&mut Vec<u8>>) -> Result<bool> {
        let start = self.position;
        self.parts(record).map_err(|error| {
            // Only a pipe can fail to go back.
            let _ = self.move_to(start);
            self.file().blame(start, error)
        })
    }

    fn parts(&mut self, mut record: Option<&mut Vec<u8>>) -> Result<bool> {
        let start = self.position;
        if self.file().available(start, 1)? == 0 || self.source.fill_buf()?.is_empty() {
            return Ok(false);
        }
        loop {
            let is_first = self.position == start;
            let mut bytes = [0; frame::SIZE as usize];
            self.claim(bytes.len())?;
            self.source.read_exact(&mut bytes)?;
            let frame = Frame::parse(bytes).filter(|frame| frame.is_first == is_first);
            let frame = frame.ok_or_else(|| match is_first {
                true => error!("no record starts here; the file is damaged, or is not RecordIO"),
                false => error!("a part of it is missing or damaged"),
            })?;
            let mut unread = frame.length + frame.padding();
            self.claim(unread)?;
            if let Some(record) = &mut record {
                record.try_reserve(frame.length + MAGIC.len())?;
                record.extend(MAGIC.iter().filter(|_| !is_first));
                let filled = record.len();
                record.resize(filled + frame.length, 0);
                self.source.read_exact(&mut record[filled..])?;
                unread -= frame.length;
            }
            self.source.seek_relative(unread as i64)?;
            if frame.is_last {
                return Ok(true);
            }
        }
    }

    fn claim(&mut self, bytes: usize) -> Result<()> {
        let left = self.file().available(self.position, bytes as u64)?;
        ensure!(
            left == bytes as u64,
            "it is cut short: {bytes} more bytes are needed, but {left} are left"
        );
        self.position += left;
        Ok(())
    }
}
