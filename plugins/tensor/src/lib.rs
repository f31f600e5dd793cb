//! Arithmetic, reductions, products, indexing and changes of shape.

mod copy;
mod internal;
mod sum_of;
mod unary;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
