//! The lines of a part of a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Take};
use std::ops::Range;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use remx_files::Input;

const BUFFER: usize = 64 << 10;

/// A line ends with LF, CR or both.
pub struct Lines {
    source: BufReader<DecodeReaderBytes<Take<File>, Vec<u8>>>,
    is_after_return: bool,
}

fn open_at(input: &Input, position: u64) -> io::Result<File> {
    let mut file = input.open()?;
    file.seek(SeekFrom::Start(position))?;
    Ok(file)
}

impl Lines {
    pub fn open(input: &Input, range: Range<u64>) -> io::Result<Self> {
        let bytes = open_at(input, range.start)?.take(range.end - range.start);
        let text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build_with_buffer(bytes, vec![0; BUFFER])?;
        Ok(Self { source: BufReader::with_capacity(BUFFER, text), is_after_return: false })
    }

    fn read(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        loop {
            let buffer = self.source.fill_buf()?;
            if std::mem::take(&mut self.is_after_return) && buffer.starts_with(b"\n") {
                self.source.consume(1);
                continue;
            }
            if buffer.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            line.try_reserve(length)?;
            line.extend_from_slice(&buffer[..length]);
            self.is_after_return = buffer.get(length) == Some(&b'\r');
            let is_complete = end.is_some() || buffer.is_empty();
            self.source.consume(length + usize::from(end.is_some()));
            if is_complete {
                return String::from_utf8(line).map(Some).map_err(io::Error::other);
            }
        }
    }
}

impl Iterator for Lines {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// Where a shard that would start at `position` does start: after the line that holds that byte.
pub fn next_start(input: &Input, position: u64) -> io::Result<u64> {
    let (mut start, mut has_ended) = (position, false);
    for byte in BufReader::new(open_at(input, position)?).bytes() {
        let is_end = matches!(byte?, b'\n' | b'\r');
        if position == 0 || has_ended && !is_end {
            break;
        }
        has_ended = is_end;
        start += 1;
    }
    Ok(start)
}
