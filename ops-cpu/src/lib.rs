//! The tuned CPU backend: faster kernels for operators that other plugins define.
//!
//! [`kernels`] override operators. The [`optimizer`] rewrites graphs into calls of the backend's own
//! [`operators`]. The other modules are routines over slices that know no operator.

mod attention;
mod batch_norm;
mod convolution;
mod expression;
mod formula_epilogue;
mod kernels;
mod lines;
mod low_precision;
mod matrix;
mod operators;
mod optimizer;
mod pooling;
mod rows;
mod scratch;
mod store;
mod subnormals;
mod tasks;
#[cfg(test)]
mod testing;
mod updates;
mod widening;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
