//! After `mx.library.load("/path/to/libgraph_pass.so")`, `optimize_for` has two more backends:
//! the pass `fold_scales` and the partitioner `group_elementwise`. A graph optimizer also runs on
//! every graph that is compiled from then on.

mod fold_scales;
mod fold_transposes;
mod group_elementwise;

remx_sdk::plugin!();
