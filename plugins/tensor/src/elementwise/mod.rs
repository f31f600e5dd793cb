//! Operators that treat each element by itself.

mod arithmetic;
mod binary;
mod copy;
mod select;
mod sum_of;
mod unary;
