//! Everything between the C API and the plugins. It knows no operator by name.

pub mod array;
pub mod autograd;
mod cache;
pub mod cached_op;
mod caller;
pub mod eager;
pub mod engine;
pub mod executor;
pub mod files;
pub mod function;
pub mod gpu;
mod graph;
pub mod handle;
pub mod host;
pub mod iterator;
pub mod key_numbers;
pub mod kvstore;
pub mod mode;
mod op;
pub mod predictor;
pub mod profiler;
mod sparse;
pub mod symbol;
pub mod views;

pub use graph::{Monitor, Sight};
