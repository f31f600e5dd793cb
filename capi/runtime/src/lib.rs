//! Everything between the C API and the plugins. It knows no operator by name.
//!
//! The modules are layers, from the bottom up. Each uses only those before it.

pub mod base;

pub mod profiler;

pub mod device;

pub mod array;

pub mod operator;

pub mod engine;

pub mod graph;

pub mod symbol;

pub mod files;

pub mod autograd;

pub mod model;

pub mod host;
