//! The graph passes that the backends share. Each takes time in proportion to the nodes.

mod formulas;
pub mod graph;
pub mod normalization;

pub use formulas::fuse_formulas;
