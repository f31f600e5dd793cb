//! Operators that take an array of indices.

mod gather;
mod lookup;
mod one_hot;
mod ravel;
mod scatter;
