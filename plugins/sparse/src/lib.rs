//! The kernels and operators of remx for sparse arrays.
//!
//! Most kernels line up the stored values of their operands, and call the dense operator on those.

mod arrays;
mod kernels;
mod operators;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
