//! The operators behind mx.np and mx.npx.
//!
//! Most are compositions of the tensor plugin's operators, to which they add NumPy's rules for
//! axes, types and scalars. The samplers and the decompositions stand beside their classic twins.

#[macro_use]
extern crate remx_tensor_spec;

mod checks;
mod creation;
mod elementwise;
mod functions;
mod layout;
mod listing;
mod products;
mod reduction;
mod retired;
mod selection;
mod types;
mod values;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
