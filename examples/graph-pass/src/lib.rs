//! After `mx.library.load("/path/to/libgraph_pass.so")`, `optimize_for` has two more backends:
//! the pass `fold_scales` and the partitioner `group_elementwise`.

mod fold_scales;
mod group_elementwise;

remx_sdk::plugin!();
