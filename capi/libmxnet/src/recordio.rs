//! RecordIO files.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use remx_recordio::{Reader, Writer};
use remx_runtime::base::Boxed;

use crate::ffi::{Handle, List, Out, Text, status};

struct RecordWriter(Mutex<Writer>);

/// With the last record that it has read, which the caller borrows.
struct RecordReader(Mutex<(Reader, Vec<u8>)>);

impl Boxed for RecordWriter {
    const KIND: &'static str = "writer's RecordIOHandle";
}

impl Boxed for RecordReader {
    const KIND: &'static str = "reader's RecordIOHandle";
}

fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterCreate(uri: Text, out: Out<*mut c_void>) -> c_int {
    status(|| out.hand(RecordWriter(Writer::create(uri.path()?)?.into())))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterFree(writer: Handle<RecordWriter>) -> c_int {
    status(|| writer.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterWriteRecord(
    writer: Handle<RecordWriter>,
    record: List<u8>,
    size: usize,
) -> c_int {
    status(|| lock(&writer.get()?.0).write(record.get(size)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOWriterTell(writer: Handle<RecordWriter>, position: Out<usize>) -> c_int {
    status(|| position.set(lock(&writer.get()?.0).position() as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderCreate(uri: Text, out: Out<*mut c_void>) -> c_int {
    status(|| {
        let reader = Reader::open(uri.path()?)?;
        out.hand(RecordReader((reader, Vec::new()).into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderFree(reader: Handle<RecordReader>) -> c_int {
    status(|| reader.free())
}

/// At the end of the file the record is null.
#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderReadRecord(
    reader: Handle<RecordReader>,
    out: Out<*const u8>,
    size: Out<usize>,
) -> c_int {
    status(|| {
        let (reader, record) = &mut *lock(&reader.get()?.0);
        let exists = reader.read(record)?;
        size.set(record.len())?;
        // A C caller may treat the record as a string.
        record.push(0);
        out.set(if exists { record.as_ptr() } else { std::ptr::null() })
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderSeek(reader: Handle<RecordReader>, position: usize) -> c_int {
    status(|| lock(&reader.get()?.0).0.seek(position as u64))
}

#[unsafe(no_mangle)]
extern "C" fn MXRecordIOReaderTell(reader: Handle<RecordReader>, position: Out<usize>) -> c_int {
    status(|| position.set(lock(&reader.get()?.0).0.position() as usize))
}
