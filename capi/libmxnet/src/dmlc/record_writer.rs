//! `dmlc::RecordIOWriter`. Its constructor and its other methods are in dmlc's header.

use std::ffi::c_void;

use remx_recordio::Framed;

use super::itanium::or_throw;
use crate::ffi::List;

/// Any `dmlc::Stream`, which may be of the caller's own class.
#[repr(C)]
struct Stream {
    methods: *const StreamMethods,
}

#[repr(C)]
struct StreamMethods {
    read: *const c_void,
    write: unsafe extern "C-unwind" fn(*mut Stream, *const u8, usize),
}

#[repr(C)]
struct RecordWriter {
    stream: *mut Stream,
    seekable_stream: *mut c_void,
    /// How often the records so far held the magic number.
    cuts: usize,
}

/// `dmlc::RecordIOWriter::WriteRecord`
#[unsafe(export_name = "_ZN4dmlc14RecordIOWriter11WriteRecordEPKvm")]
extern "C-unwind" fn write_record(this: &mut RecordWriter, record: List<u8>, size: usize) {
    let Framed { bytes, cuts } = or_throw(|| Framed::new(record.get(size)?));
    // SAFETY: the writer's stream is alive. What it throws passes through to our caller.
    unsafe { ((*(*this.stream).methods).write)(this.stream, bytes.as_ptr(), bytes.len()) };
    this.cuts += cuts;
}
