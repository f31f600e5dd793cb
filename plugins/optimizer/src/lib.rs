//! The update steps of the optimizers.
//!
//! Each returns the new weight and changes its states in place. An `mp_` form keeps a float32 copy
//! of a narrower weight, and a `multi_` form updates several weights in one call.

mod adam;
mod adaptive;
mod arrays;
mod common;
mod lamb;
mod multi;
mod multi_sgd;
mod sgd;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
