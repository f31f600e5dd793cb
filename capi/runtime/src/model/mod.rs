//! Symbols that run. Cached operators, executors and predictors are thin fronts of one compiled symbol.

pub mod cached_op;
mod compiled;
pub mod executor;
mod outline;
pub mod predictor;
mod stages;

pub(crate) use outline::graph_of;
