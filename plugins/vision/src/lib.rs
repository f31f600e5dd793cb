//! Operators for detection, segmentation and optical flow.

mod boxes;
mod common;
mod correlation;
mod interpolation;
mod regions;
mod resize;
mod sampling;
mod stencils;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
