//! MXNet's RecordIO files, for the C API and the iterators.
//!
//! A file is a run of parts: the magic number, a word that holds a kind and a length, the bytes,
//! and padding to four bytes. A record is cut into parts wherever it holds the magic number at an
//! aligned place, so a reader can find the start of a record from any position.

mod frame;
mod reader;
mod writer;

pub use reader::{Reader, RecordFile};
pub use writer::{Framed, Writer};
