//! Operators that move elements to places that depend on shapes alone.

mod assign;
mod broadcast;
mod copy;
mod diag;
mod join;
mod pad;
mod repeat;
mod reshape;
mod slice;
mod split;
mod transpose;
mod view;

pub use copy::fill;
