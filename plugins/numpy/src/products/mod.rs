//! Sums of products. Each operator labels its axes, and one routine turns that into matrix products.

mod contract;
mod einsum;
mod integer;
mod operators;
mod subscripts;
