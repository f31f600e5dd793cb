//! `dmlc::InputSplit`, for the lines of one local text file.

use std::ffi::c_uint;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use remx_abi::{Result, ensure, error};

use super::itanium::{Destructors, Object, TypeInfo, VTable, or_throw};
use super::stream::open;
use crate::ffi::{Out, Text};

fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

struct Lines {
    text: Vec<u8>,
    part: Range<usize>,
    position: usize,
    /// The last result, which the caller borrows and may write.
    lent: Vec<u8>,
}

impl Lines {
    fn skip(&self, start: usize, skips: impl Fn(&u8) -> bool) -> usize {
        start + self.text[start..].iter().take_while(|byte| skips(byte)).count()
    }

    fn end_of_line(&self, start: usize) -> usize {
        self.skip(start, |byte| !ends_line(byte))
    }

    /// Parts have equal shares of the bytes, and each border moves on to the start of a line.
    fn choose_part(&mut self, index: c_uint, count: c_uint) -> Result<()> {
        ensure!(index < count, "there is no part {index} of {count}; the first is 0");
        let share = self.text.len().div_ceil(count as usize);
        let border = |index: c_uint| match (share * index as usize).min(self.text.len()) {
            0 => 0,
            inside => self.skip(self.end_of_line(inside), ends_line),
        };
        self.part = border(index)..border(index + 1);
        self.position = self.part.start;
        Ok(())
    }

    /// Lends the text from the next line that is not empty up to `end`, with a zero byte after it.
    fn lend(&mut self, out: &Out<Blob>, end: impl Fn(&Self, usize) -> usize) -> Result<bool> {
        let start = self.skip(self.position, ends_line);
        if start >= self.part.end {
            return Ok(false);
        }
        self.position = end(self, start);
        self.lent = [&self.text[start..self.position], &[0]].concat();
        out.set(Blob { start: self.lent.as_mut_ptr(), size: self.position - start })?;
        Ok(true)
    }
}

#[repr(C)]
struct Blob {
    start: *mut u8,
    size: usize,
}

type TextSplit = Object<Methods, Lines>;

#[repr(C)]
struct Methods {
    hint_chunk_size: extern "C" fn(&mut TextSplit, usize),
    total_size: extern "C" fn(&TextSplit) -> usize,
    before_first: extern "C" fn(&mut TextSplit),
    next_record: extern "C-unwind" fn(&mut TextSplit, Out<Blob>) -> bool,
    next_chunk: extern "C-unwind" fn(&mut TextSplit, Out<Blob>) -> bool,
    next_batch: extern "C-unwind" fn(&mut TextSplit, Out<Blob>, usize) -> bool,
    destructors: Destructors<TextSplit>,
    reset_partition: extern "C-unwind" fn(&mut TextSplit, c_uint, c_uint),
}

static TYPE_INFO: TypeInfo = TypeInfo::new(c"N4dmlc10InputSplitE");
static VTABLE: VTable<Methods> = VTable::new(
    &TYPE_INFO,
    Methods {
        hint_chunk_size,
        total_size,
        before_first,
        next_record,
        next_chunk,
        next_batch,
        destructors: Destructors::new(),
        reset_partition,
    },
);

/// The rest of the part is always one chunk.
extern "C" fn hint_chunk_size(_this: &mut TextSplit, _size: usize) {}

extern "C" fn total_size(this: &TextSplit) -> usize {
    this.state.text.len()
}

extern "C" fn before_first(this: &mut TextSplit) {
    this.state.position = this.state.part.start;
}

extern "C-unwind" fn next_record(this: &mut TextSplit, out: Out<Blob>) -> bool {
    or_throw(|| this.state.lend(&out, Lines::end_of_line))
}

extern "C-unwind" fn next_chunk(this: &mut TextSplit, out: Out<Blob>) -> bool {
    or_throw(|| this.state.lend(&out, |lines, _| lines.part.end))
}

/// As in dmlc, the number of records is only a hint.
extern "C-unwind" fn next_batch(this: &mut TextSplit, out: Out<Blob>, _records: usize) -> bool {
    next_chunk(this, out)
}

extern "C-unwind" fn reset_partition(this: &mut TextSplit, index: c_uint, count: c_uint) {
    or_throw(|| this.state.choose_part(index, count))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    open(path, "r")?.read_to_end(&mut text)?;
    Ok(text)
}

/// `dmlc::InputSplit::Create`
#[unsafe(export_name = "_ZN4dmlc10InputSplit6CreateEPKcjjS2_")]
extern "C-unwind" fn create(uri: Text, index: c_uint, count: c_uint, kind: Text) -> *mut TextSplit {
    or_throw(|| {
        let (path, kind) = (uri.path()?, kind.get()?);
        ensure!(kind == "text", "an InputSplit of the type '{kind}' is not implemented in remx");
        let text = read(path).map_err(|cause| error!("cannot read {}: {cause}", path.display()))?;
        let mut lines = Lines { text, part: 0..0, position: 0, lent: Vec::new() };
        lines.choose_part(index, count)?;
        Ok(Object::create(&VTABLE, lines))
    })
}
