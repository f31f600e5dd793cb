//! The parts of dmlc-core that the R package links from `libmxnet.so`, for its `im2rec`.
//!
//! They are C++ classes, so their names and layouts follow the Itanium C++ ABI, and a failure is a
//! `std::runtime_error`.

mod input_split;
mod itanium;
mod record_writer;
mod stream;
