//! Operators whose work depends on which elements are set, or are equal.

mod assign;
mod count;
mod mask;
