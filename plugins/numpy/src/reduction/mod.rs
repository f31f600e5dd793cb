//! Operators that combine the elements along axes.

mod axes;
mod differences;
mod moments;
mod norm;
mod percentile;
mod reduce;
mod running_sum;

pub use axes::named_axes;
