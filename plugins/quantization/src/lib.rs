//! The int8 operators and the passes that lower a model's precision.
//!
//! Ranges and rounding are those of MXNet's oneDNN build, for which saved models were calibrated.

mod arithmetic;
mod convert;
mod entropy;
mod float_layer;
mod fused;
mod layers;
mod linear;
mod passes;
mod products;
mod range;
mod rnn;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
