//! Operators that treat each element by itself.

mod binary;
mod integer;
mod polynomial;
mod power;
mod select;
mod twins;
mod unary;
