//! The nodes of MXNet's oneDNN passes. In float they are the operators that they hold.

mod attention;
mod chain;
mod layer;

pub use chain::{Chain, attr, is_relu};
