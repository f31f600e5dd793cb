//! Convolutions and their gradients. Every routine computes in NHWC, with vectors across channels.
//!
//! NCHW operands are transposed on the way, in [patches](patch) that stay in the cache. Weights and
//! their gradient are `[filters, channels / groups, height, width]` in either layout. The order of
//! every sum depends on the shapes and the instruction set, never on the threads.

pub mod bytes;
mod data_gradient;
pub mod dense;
mod depthwise;
mod direct;
mod epilogue;
mod forward;
#[cfg(test)]
mod forward_tests;
mod geometry;
mod nchw;
mod panels;
mod patch;
pub mod pointwise;
mod product;
#[cfg(test)]
mod tests;
mod weight_gradient;
mod weights;
pub mod widened;
mod windows;
mod winograd;

pub use self::direct::Prologue;
pub use self::epilogue::Epilogue;
pub use self::forward::{Method, Operands};
pub use self::geometry::{Axis, Convolution};
pub use self::patch::Layout;
pub use self::weights::{Filters, Weights};
