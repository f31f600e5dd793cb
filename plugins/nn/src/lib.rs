//! Layers, activations, normalisations and losses.

mod batch_norm;
mod columns;
mod convolution;
mod dropout;
mod fully_connected;
mod pooling;
mod sums;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
