//! Arithmetic, reductions, products, indexing and changes of shape.
//!
//! Most operators are a set of parameters and a shape rule inside a generic body, which has the
//! kernel and the gradient: `Viewed`, `Reshaped`, `Gathered`, `Reduced`, `Broadcast` and so on.

#[macro_use]
extern crate remx_tensor_spec;

mod creation;
mod dot;
mod dtypes;
mod elementwise;
mod indexing;
mod internal;
mod layout;
mod ordering;
mod ranking;
mod reduction;

use remx_tensor_spec::{dims, in_place};

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
