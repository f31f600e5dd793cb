//! The patterns and passes over neural-network layers that the backends and quantization share.

mod chain;
pub mod normalization;
pub mod packing;

pub use chain::{ClampedSum, LayerChain, SharedSum};
