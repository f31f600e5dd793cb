//! Formulas on one element, from which an operator gets its kernels and its gradient.

mod adjoint;
mod derive;
mod formula;
mod interpret;
mod layout;
mod scalar;
mod special;
mod trace;

pub(crate) use derive::gradient;
pub use formula::Formula;
pub use interpret::interpret;
pub use layout::{Layout, broadcast_shape};
pub use remx_abi::{Primitive, Term};
pub use scalar::Scalar;
pub use trace::Expr;
