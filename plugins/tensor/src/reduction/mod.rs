//! Operators that sum up many elements in few.

mod arg;
mod axes;
mod fold;
mod histogram;
mod norm;
mod reduce;
mod summary;

pub use axes::dims_without_axis;
