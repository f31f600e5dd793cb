//! The operators of `mx.nd.contrib` that belong to no other family.

mod attention;
mod elementwise;
mod fourier;
mod hawkes;
mod indices;
mod sketch;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
