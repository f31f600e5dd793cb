//! The parameters of the detection and sampling operators that backends override.

mod boxes;
mod regions;
mod resize;

pub use boxes::{Format, Matching, Suppression, limit};
pub use regions::{Align, Grid, MOST_BINS};
pub use resize::{Resize, ResizeMode};
