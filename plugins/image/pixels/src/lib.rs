//! Decodes, resizes and recolours images, for operators and iterators.
//!
//! Pixels are rows of interleaved channels. The arithmetic follows OpenCV's conventions (pixel
//! centres, borders, rounding), since users' models were trained on its results.

mod border;
pub mod colour;
mod decode;
mod image;
mod resize;
mod simd;
mod warp;

pub use border::Border;
pub use decode::{Channels, Encoded};
pub use image::{Image, MAX_PIXELS, Rect, Size, View};
pub use resize::{Interpolation, Resampling, Sample};
pub use simd::{round_to_byte, vectorized};
pub use warp::warp_affine;
