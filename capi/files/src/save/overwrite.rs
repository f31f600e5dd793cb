//! Writes new contents over a file, in a way that can be undone.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use remx_platform::file::FileExt;

const CHUNK: usize = 1 << 20;
/// For another save of the same file. The lock may also be the caller's own, which never ends.
const PATIENCE: Duration = Duration::from_secs(2);

/// Unlike a `Vec`, it fails when memory runs out.
#[derive(Default)]
pub struct InMemory(pub Vec<u8>);

impl Write for InMemory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Overwrite {
    file: File,
    former_length: usize,
    /// The new contents. What has been written over is kept in their place.
    bytes: Vec<u8>,
    /// How much of the start of `bytes` is the former file's.
    kept: usize,
}

/// Opens and locks a file that is to be written over.
pub fn open(path: &Path) -> io::Result<File> {
    let file = match File::options().read(true).write(true).open(path) {
        // What cannot be read cannot be kept.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => File::create(path)?,
        file => file?,
    };
    let start = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(file)
}

impl Overwrite {
    /// After a failure the file is as it was.
    pub fn new(file: File, bytes: Vec<u8>) -> io::Result<Self> {
        let former_length = file.metadata()?.len() as usize;
        let mut overwrite = Self { file, former_length, bytes, kept: 0 };
        match overwrite.write() {
            Ok(()) => Ok(overwrite),
            Err(error) => {
                overwrite.undo();
                Err(error)
            }
        }
    }

    /// The part that needs room goes first. The first byte is zero while the rest is a mixture, so
    /// that the file does not load if the process is killed.
    fn write(&mut self) -> io::Result<()> {
        let common = self.former_length.min(self.bytes.len());
        self.file.write_all_at(&self.bytes[common..], common as u64)?;
        if common > 0 {
            let first = std::mem::take(&mut self.bytes[0]);
            for start in (0..common).step_by(CHUNK) {
                self.exchange(start..common.min(start + CHUNK))?;
            }
            self.file.write_all_at(&[first], 0)?;
        }
        self.file.sync_data()
    }

    fn exchange(&mut self, range: Range<usize>) -> io::Result<()> {
        let (mut chunk, start) = (vec![0; range.len()], range.start as u64);
        self.file.read_exact_at(&mut chunk, start)?;
        self.kept = range.end;
        chunk.swap_with_slice(&mut self.bytes[range]);
        self.file.write_all_at(&chunk, start)
    }

    /// Cuts off the rest of a former file that was longer.
    pub fn finish(self) -> io::Result<()> {
        self.file.set_len(self.bytes.len() as u64)
    }

    /// A write can fail here where it failed before, and then that part was never changed.
    pub fn undo(self) {
        let _ = self.file.write_all_at(&self.bytes[..self.kept], 0);
        let _ = self.file.set_len(self.former_length as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_length_over_any_other_is_finished_or_undone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let pattern =
            |length: usize, step| (0..length).map(|i| (i * step % 251 + step) as u8).collect();
        let lengths = [0, 1, 9, CHUNK + 5];
        for (before, after) in lengths.into_iter().flat_map(|a| lengths.map(|b| (a, b))) {
            let (former, later): (Vec<u8>, Vec<u8>) = (pattern(before, 3), pattern(after, 7));
            std::fs::write(&file, &former).unwrap();
            Overwrite::new(open(file.path()).unwrap(), later.clone()).unwrap().undo();
            assert!(std::fs::read(&file).unwrap() == former);
            Overwrite::new(open(file.path()).unwrap(), later.clone()).unwrap().finish().unwrap();
            assert!(std::fs::read(&file).unwrap() == later);
        }
    }
}
