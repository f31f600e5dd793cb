//! MXNet's C API. Each function checks and converts its arguments, and calls the runtime.

// The names and the argument lists are MXNet's.
#![allow(non_snake_case, clippy::too_many_arguments)]

mod array_list;
mod autograd;
mod binding;
mod borrowing;
mod cached_op;
mod contents;
mod custom_function;
mod data_iter;
mod describe;
mod dlpack;
#[cfg(target_os = "linux")]
mod dmlc;
mod engine;
mod executor;
mod ffi;
mod function_table;
mod infer;
mod kvstore;
mod kvstore_rows;
mod kvstore_servers;
mod library;
mod monitor;
mod ndarray;
mod nn;
mod nn_graph;
mod not_implemented;
mod observe;
mod operators;
mod optimize;
mod packed;
mod plugins;
mod precision;
mod predict;
mod profiler;
mod recordio;
mod rtc;
mod saving;
mod shared_memory;
mod snapshot;
mod sparse;
mod subgraph;
mod symbol;
