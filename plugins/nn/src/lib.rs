//! Layers, activations, normalisations and losses.

mod activation;
mod batch_norm;
mod batch_norm_variants;
mod channel_order;
mod columns;
mod convolution;
mod ctc;
mod deconvolution;
mod dropout;
mod embedding;
mod fully_connected;
mod im2col;
mod local_response;
mod loss;
mod normalization;
mod pooling;
mod pooling_sweep;
mod rules;
mod sequence;
mod softmax;
mod softmax_output;
mod sums;
mod sync_batch_norm;
mod upsampling;
mod v1;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
