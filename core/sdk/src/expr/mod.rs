//! Formulas on one element or one row, from which an operator gets its kernels and its gradient.

mod activations;
mod adjoint;
mod derive;
mod formula;
mod interpret;
mod layout;
pub(crate) mod rows;
mod scalar;
mod special;
mod trace;

pub(crate) use derive::gradient;
pub use formula::Formula;
pub use interpret::interpret;
pub use layout::{Layout, broadcast_shape};
pub use remx_abi::{Primitive, Term};
pub use rows::{Lines, RowExpression};
pub use scalar::Scalar;
pub use trace::Expr;
