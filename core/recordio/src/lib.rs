//! MXNet's RecordIO files, for the C API and the iterators.
