//! Matrix products, and the parts that convolutions share with them.

mod dots;
mod gemm;
pub mod microkernel;
mod prefetch;
mod transpose;
mod view;

pub use gemm::{Gemm, gemm, gemm_shared, pack};
pub use prefetch::Prefetch;
pub use transpose::transpose;
pub use view::{Matrix, span};
