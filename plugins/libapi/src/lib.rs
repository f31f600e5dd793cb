//! Loads C++ libraries that were built for MXNet against `lib_api.h` version 11, and offers their
//! operators, partitioners and graph passes as a plugin would.

mod annotations;
mod arguments;
mod compute;
mod entry_points;
mod exceptions;
mod generators;
mod gpu_generators;
mod library;
mod loader;
mod operator;
mod partitioner;
mod pass;
mod registration;
mod rules;
mod selector;
mod sparse;
mod workspace;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
