//! The tuned CPU backend: faster kernels for operators that other plugins define.
//!
//! [`kernels`] faces the host. The other modules are routines over slices that know no operator.

mod batch_norm;
mod conv;
mod expression;
mod kernels;
mod matrix;
mod pooling;
mod rows;
mod scratch;
mod simd;
mod tasks;
#[cfg(test)]
mod testing;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
