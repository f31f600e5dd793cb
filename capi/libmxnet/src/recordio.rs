//! RecordIO files.
