//! Operators that sum up many elements in few.

mod arg;
mod deviations;
mod fold;
mod histogram;
mod norm;
mod product_gradient;
mod reduce;
mod summary;

use remx_tensor_spec::axes;
pub use remx_tensor_spec::axes::dims_without_axis;
