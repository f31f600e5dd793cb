//! The data iterators of remx.
//!
//! Each is a [`batches::Dataset`]: it lists its examples, and turns some into a batch. `batches` has
//! the rules for an epoch's end, and `prefetch` runs them ahead of the caller.

mod batches;
mod buffer;
mod csv;
mod files;
mod images;
mod libsvm;
mod mnist;
mod params;
mod prefetch;
mod text;
mod workers;

remx_sdk::plugin!(priority = remx_sdk::priority::BUNDLED);
