//! After `mx.library.load("/path/to/libgraph_pass.so")`, `optimize_for` has three more backends:
//! the passes `fuse_gates` and `fold_scales`, and the partitioner `group_elementwise`. A graph
//! optimizer also runs on every graph that is compiled from then on.

mod fold_scales;
mod fold_transposes;
mod fuse_gates;
mod group_elementwise;

remx_sdk::plugin!();
