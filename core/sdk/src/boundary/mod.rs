//! The `extern "C"` side of each SDK trait.
//!
//! Every function here relies on the same promise of the host: an item or a state that it passes
//! is one that this plugin made for the same table.

pub(crate) mod device;
pub(crate) mod function;
pub(crate) mod gemm;
pub(crate) mod iterator;
pub(crate) mod kernel;
pub(crate) mod kvstore;
pub(crate) mod loader;
pub(crate) mod notes;
pub(crate) mod operator;
pub(crate) mod optimizer;
pub(crate) mod pass;
pub(crate) mod root;
pub(crate) mod sparse;
