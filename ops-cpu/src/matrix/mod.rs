//! Matrix products, and the parts that convolutions share with them.

mod batch;
mod dots;
mod gemm;
pub mod microkernel;
mod prefetch;
mod transpose;
mod view;

pub use batch::{Batch, BatchedProduct};
pub use gemm::{Gemm, Panels, gemm, gemm_shared, pack, pack_into, packed_len};
pub use prefetch::Prefetch;
pub use transpose::transpose;
pub use view::{Matrix, span};
