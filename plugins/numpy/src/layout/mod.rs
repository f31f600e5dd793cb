//! Operators that move elements.

mod diagonal;
mod edit;
mod join;
mod order;
mod pad;
pub mod reshape;
mod split;
