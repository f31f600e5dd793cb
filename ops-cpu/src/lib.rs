//! The tuned CPU backend.

pub mod conv;
pub mod matrix;
mod parallel;
mod rows;
mod scratch;
pub mod simd;
mod tasks;
#[cfg(test)]
mod testing;
