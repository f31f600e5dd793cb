//! Matrix products, and the parts that convolutions share with them.

mod dots;
mod gemm;
pub mod microkernel;
mod view;

pub use gemm::{Gemm, gemm};
pub use view::Matrix;
