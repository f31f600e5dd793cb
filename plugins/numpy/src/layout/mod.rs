//! Operators that move elements.

mod diagonal;
mod edit;
mod join;
mod order;
mod pad;
mod reshape;
mod split;
